//! The variables that etcd starts with, as text that a shell or an env file reads safely.

use std::collections::BTreeSet;

use crate::{
    support::text::{printable, shell_word},
    value::{Endpoint, Roster},
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Syntax {
    /// export NAME=value, quoted for a POSIX shell
    Shell,
    /// NAME=value, with no quotes
    Env,
}

/// An env file has no quoting, so a name must need none.
pub fn is_plain_name(name: &str) -> bool {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    (1..=253).contains(&name.len()) && name.bytes().all(fits)
}

/// Builds `ETCD_INITIAL_CLUSTER`. etcd needs every member listed under a distinct name, but matches
/// them by peer URL alone. So a member whose name is missing, shared or unsafe is listed by its ID.
pub fn initial_cluster(roster: &Roster, own_id: u64, own_name: &str) -> Result<String, String> {
    let mut members: Vec<_> = roster.members.iter().collect();
    members.sort_by_key(|member| member.id == own_id);
    let mut taken = BTreeSet::from([own_name.to_owned()]);
    let mut entries = Vec::new();
    for member in members {
        let mut name = if member.id == own_id { own_name } else { &member.name }.to_owned();
        if member.id != own_id {
            if !is_plain_name(&name) || taken.contains(&name) {
                name = format!("{:x}", member.id);
            }
            while !taken.insert(name.clone()) {
                name.push('_');
            }
        }
        for url in &member.peer_urls {
            // Parsing only checks for unsafe characters. The original text is kept, since etcd
            // compares that.
            url.parse::<Endpoint>().map_err(|why| {
                format!("member {:x} cannot be listed: {}", member.id, printable(&why, 200))
            })?;
            entries.push(format!("{name}={url}"));
        }
    }
    Ok(entries.join(","))
}

/// The state is `existing` even for a restart: should the data be unusable, etcd then fails, where
/// `new` would found a second cluster.
pub fn render(initial_cluster: &str, syntax: Syntax) -> String {
    let line = |(name, value): (&str, &str)| match syntax {
        Syntax::Shell => format!("export {name}={}\n", shell_word(value)),
        Syntax::Env => format!("{name}={value}\n"),
    };
    [("ETCD_INITIAL_CLUSTER", initial_cluster), ("ETCD_INITIAL_CLUSTER_STATE", "existing")]
        .map(line)
        .concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Member;

    fn list(members: &[(&str, &[&str])]) -> Result<String, String> {
        let members = members.iter().zip(1..).map(|((name, urls), id)| Member {
            id,
            name: (*name).into(),
            peer_urls: urls.iter().map(|&url| url.into()).collect(),
            ..Member::default()
        });
        initial_cluster(&Roster::new(1, members.collect()), 1, "me")
    }

    #[test]
    fn a_missing_shared_or_unsafe_name_gives_way_to_the_id() {
        let list = list(&[
            ("", &["http://a:1"]),
            ("4", &["http://b:1", "http://B:2"]),
            ("", &["http://c:1"]),
            ("4", &["http://d:1"]),
            ("$(id)\nX=y", &["http://e:1"]),
        ]);
        assert_eq!(
            list.unwrap(),
            "4=http://b:1,4=http://B:2,3=http://c:1,4_=http://d:1,5=http://e:1,me=http://a:1"
        );
    }

    #[test]
    fn a_peer_url_that_a_shell_would_act_on_is_refused() {
        for url in ["http://$(id):1", "http://a:1\nX=y", "http://a;b:1", "http://a,b:1"] {
            let error = list(&[("", &["http://a:1"]), ("b", &[url])]).unwrap_err();
            assert!(error.starts_with("member 2 cannot be listed"), "{error}");
        }
    }

    #[test]
    fn a_real_shell_reads_both_syntaxes_back() {
        for list in ["", "a=http://[::1]:2380,b=https://b.example:2380"] {
            for (syntax, prelude) in [(Syntax::Shell, ""), (Syntax::Env, "set -a\n")] {
                let show = "printenv ETCD_INITIAL_CLUSTER ETCD_INITIAL_CLUSTER_STATE";
                let script = format!("{prelude}{}{show}", render(list, syntax));
                let output = std::process::Command::new("sh").args(["-c", &script]).output();
                assert_eq!(output.unwrap().stdout, format!("{list}\nexisting\n").into_bytes());
            }
        }
    }
}
