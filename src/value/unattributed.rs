//! Reading a file whose database is not known, as a pod's monitor must.

use std::collections::BTreeSet;

use super::{
    cluster_file,
    error::ParseError,
    format::{Format, MAX_BYTES},
    list,
    scan::{self, Address},
};

const ETCDS_PORT: u16 = 2379;

/// The one connection string or etcd list in `text`, in its canonical spelling. The result is
/// published, and the file may be any file, so what could be a password is refused.
pub fn only_string_in(text: &str) -> Result<String, ParseError> {
    match Format::detect(text).parse(text) {
        Ok(parsed) if parsed.value.may_be_a_login() => {
            let start = cluster_file::extent(text).start;
            Err(ParseError::at(text, start, "it looks like a login to another service"))
        }
        Ok(parsed) => Ok(parsed.canonical),
        Err(error) if text.len() > MAX_BYTES || scan::is_meant_as_a_cluster_file(text) => {
            Err(error)
        }
        Err(error) => among_settings(text).ok_or(error),
    }
}

fn among_settings(text: &str) -> Option<String> {
    let strings = scan::strings(text).into_iter().filter(|it| it.value.is_plainly_no_login());
    let strings = strings.map(|it| it.is_intact.then(|| text[it.range].replace('\\', "")));
    let (format, found) = match strings.collect::<Option<Vec<_>>>()? {
        strings if strings.is_empty() => (Format::Endpoints, lists(text)),
        strings => (Format::ClusterFile, strings),
    };
    let parsed = found.iter().map(|it| Some(format.parse(it).ok()?.canonical));
    let mut distinct = parsed.collect::<Option<BTreeSet<_>>>()?;
    distinct.pop_first().filter(|_| distinct.is_empty())
}

fn lists(text: &str) -> Vec<String> {
    let code = scan::uncommented(text);
    let is_etcds = |entry: &Address<'_>| entry.endpoint.port == ETCDS_PORT;
    let all = list::find(Format::Endpoints, text, &code, is_etcds, |_| false);
    let readable =
        all.iter().filter(|list| list.entries.iter().any(is_etcds) && !list.has_broken_ends());
    readable
        .map(|list| list.entries.iter().map(Address::to_string).collect::<Vec<_>>().join(","))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_a_string_or_a_list_on_any_port_and_never_a_login() {
        let string = "db:G2@10.0.0.3:4500";
        for (text, found) in [
            (&*format!("password=x\nfile={string}\n"), Some(string)),
            (&format!("reads={string}\nwrites={string}\n"), Some(string)),
            (&format!("reads={string}\nwrites=db:G1@10.0.0.3:4500\n"), None),
            (&format!("{string};"), None),
            ("db:G2@10.0.0.3:4000", Some("db:G2@10.0.0.3:4000")),
            ("file=db:G2@a:9042,b:9042", Some("db:G2@a:9042,b:9042")),
            ("[\"b:2379\", \"a:2379\"]", Some("a:2379,b:2379")),
            ("shop:hunter2@sql:7777", None),
            ("shop:hunter2@10.0.0.1:5432", None),
            ("DSN=shop:hunter2@sql:5432", None),
            ("DSN=shop:0123456789abcdef0123456789abcdef@10.0.0.1:7000", None),
            ("DSN=shop:hunter2@10.0.0.1:4567", None),
            ("URL=mongodb://shop:hunter2@a:4500,b:4500", None),
        ] {
            assert_eq!(only_string_in(text).ok().as_deref(), found, "{text}");
        }
    }
}
