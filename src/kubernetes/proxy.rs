//! Which proxy leads to an API server, by kubectl's rules. No I/O.

use std::net::IpAddr;

use anyhow::Context;
use http::Uri;
use ipnet::IpNet;

/// `configured` is the kubeconfig's `proxy-url`, which no variable overrides.
pub fn choose(
    server: &Uri,
    configured: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Uri>> {
    if let Some(url) = configured.filter(|url| !url.is_empty()) {
        return parse("proxy-url", url).map(Some);
    }
    let in_either_case = |name: &str| {
        [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|text| !text.is_empty())
    };
    let (name, usual_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let server = Server {
        host: server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase(),
        port: server.port_u16().unwrap_or(usual_port),
    };
    let exemptions = in_either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_direct =
        server.is_loopback() || exemptions.split(',').any(|entry| server.is_named_by(entry.trim()));
    in_either_case(name).filter(|_| !is_direct).map(|url| parse(name, &url)).transpose()
}

/// The error leaves out the URL, which may hold a password.
fn parse(setting: &str, url: &str) -> anyhow::Result<Uri> {
    let scheme = if url.contains("://") { "" } else { "http://" };
    let is_usable =
        |url: &Uri| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    ([scheme, url].concat().parse().ok().filter(is_usable))
        .with_context(|| format!("{setting} is not an http, https or socks5 URL"))
}

struct Server {
    host: String,
    port: u16,
}

impl Server {
    fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok().map(|ip: IpAddr| ip.to_canonical())
    }

    fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.ip().is_some_and(|ip| ip.is_loopback())
    }

    /// Whether one entry of `NO_PROXY` matches this server. A malformed entry matches nothing.
    fn is_named_by(&self, entry: &str) -> bool {
        let host = entry.strip_suffix(&format!(":{}", self.port)).unwrap_or(entry);
        match self.ip() {
            _ if entry == "*" => true,
            Some(ip) => {
                entry.parse().is_ok_and(|network: IpNet| network.contains(&ip))
                    || [entry, host.trim_matches(['[', ']'])].iter().any(|it| it.parse() == Ok(ip))
            }
            None => match host.strip_prefix("*.").or(host.strip_prefix('.')) {
                Some(domain) => self.is_below(domain),
                None => self.host == host || self.is_below(host),
            },
        }
    }

    fn is_below(&self, domain: &str) -> bool {
        !domain.is_empty() && self.host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, configured: Option<&str>, variables: &[(&str, &str)]) -> String {
        let variable =
            |name: &str| variables.iter().find(|(it, _)| *it == name).map(|it| it.1.to_owned());
        match choose(&server.parse().unwrap(), configured, variable) {
            Ok(proxy) => proxy.map_or("direct".to_owned(), |url| url.to_string()),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn no_proxy_exempts_what_it_does_for_kubectl() {
        for (server, no_proxy, is_direct) in [
            ("api.example.com", "", false),
            ("api.example.com", ",, not a host,10.0.0.0/33,", false),
            ("api.example.com", ", other , API.example.com,", true),
            ("api.example.com", "other,*", true),
            ("api.example.com", "example.com", true),
            ("api.example.com", "ample.com", false),
            ("api.example.com", ".example.com", true),
            ("api.example.com", "*.example.com", true),
            ("example.com", ".example.com", false),
            ("api.example.com", "example.com:443", true),
            ("api.example.com:6443", "example.com:443", false),
            ("10.1.2.3:6443", "10.0.0.0/8", true),
            ("10.1.2.3:6443", "10.1.2.3", true),
            ("10.1.2.3:6443", "10.1.2.3:6443", true),
            ("10.1.2.3:6443", "10.1.2.3:443,10.1.2.30,2.3,10.2.0.0/16", false),
            ("[2001:db8::1]", "2001:db8::/32", true),
            ("[2001:db8::443]", "2001:db8:0::443", true),
            ("[2001:db8::1]", "[2001:db8::1]:443", true),
            ("localhost:6443", "", true),
            ("127.0.0.2:6443", "", true),
            ("[::1]:6443", "", true),
        ] {
            let variables = [("HTTPS_PROXY", "http://proxy:1"), ("no_proxy", no_proxy)];
            let chosen = chosen(&format!("https://{server}"), None, &variables);
            let expected = if is_direct { "direct" } else { "http://proxy:1/" };
            assert_eq!(chosen, expected, "{server} with {no_proxy}");
        }
    }

    #[test]
    fn the_kubeconfig_comes_first_and_then_the_variable_for_the_servers_scheme() {
        let both = [("HTTPS_PROXY", ""), ("https_proxy", "secure:1"), ("HTTP_PROXY", "plain:1")];
        assert_eq!(chosen("https://api", None, &both), "http://secure:1/");
        assert_eq!(chosen("http://api", Some(""), &both), "http://plain:1/");
        assert_eq!(chosen("http://api", None, &both[..2]), "direct");
        let own = chosen("https://localhost", Some("socks5://own:1"), &[("NO_PROXY", "*")]);
        assert_eq!(own, "socks5://own:1/");
    }

    #[test]
    fn an_unusable_proxy_is_refused_without_its_password() {
        let error = chosen("https://api", None, &[("HTTPS_PROXY", "ftp://me:hunter2@proxy")]);
        assert_eq!(error, "HTTPS_PROXY is not an http, https or socks5 URL");
    }
}
