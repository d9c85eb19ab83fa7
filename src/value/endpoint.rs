//! One etcd URL, normalised so that equal addresses are equal text.

use std::{fmt, net::IpAddr, str::FromStr};

use super::error::Remark;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    /// `None` for a bare `host:port`, which etcd's clients accept.
    scheme: Option<&'static str>,
    /// Lower case, and without brackets.
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    /// Whether the scheme asks for TLS; `None` when there is no scheme.
    pub fn uses_tls(&self) -> Option<bool> {
        self.scheme.map(|scheme| scheme == "https")
    }

    /// `0.0.0.0` or `::`: an address to listen on, which nobody can dial.
    pub fn is_wildcard(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_unspecified())
    }

    /// How surely this address leads a client to its own machine: 2 for `localhost`, 1 for a
    /// loopback IP, and otherwise 0.
    pub fn locality(&self) -> u8 {
        if self.host == "localhost" {
            2
        } else {
            self.ip().is_some_and(|ip| ip.is_loopback()).into()
        }
    }

    pub fn authority(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    pub(super) fn at_host(&self, host: &str) -> Self {
        Self { host: host.to_owned(), ..*self }
    }

    /// Whether this is a shorter or longer DNS name for `url`, as `etcd-0.etcd` is for
    /// `etcd-0.etcd.data.svc`. A longer name counts only if it adds the domain of Kubernetes'
    /// Services: any other label may be that of another namespace.
    pub(super) fn is_another_name_for(&self, url: &Self) -> bool {
        let is_shorter = url.host.strip_prefix(&self.host).is_some_and(|it| it.starts_with('.'));
        let is_longer = self.host.strip_prefix(&url.host).is_some_and(|more| {
            let domain = more.trim_end_matches('.');
            domain.is_empty()
                || domain == ".svc"
                || domain.starts_with(".svc.")
                || (url.host.split('.').next_back() == Some("svc") && domain.starts_with('.'))
        });
        self.port == url.port && url.ip().is_none() && (is_shorter || is_longer)
    }

    /// Spells this URL as a list spells another member's: if that member advertises
    /// `a.etcd.data.svc` and is written `a.etcd`, then `d.etcd.data.svc` becomes `d.etcd`.
    pub(super) fn renamed_like(&self, written: &Self, advertised: &Self) -> Self {
        let shorter =
            advertised.host.strip_prefix(&written.host).and_then(|it| self.host.strip_suffix(it));
        let longer =
            written.host.strip_prefix(&advertised.host).map(|it| [&self.host, it].concat());
        let renamed = shorter.map(Into::into).or(longer).map(|host: String| self.at_host(&host));
        renamed.filter(|it| it.is_another_name_for(self)).unwrap_or_else(|| self.clone())
    }

    /// A sort key that is greatest for the URL that a client which uses `model` would most likely
    /// use.
    pub(super) fn likeness_to(&self, model: &Self) -> impl Ord + use<> {
        let [ours, theirs] = [self, model].map(|it| it.host.split('.'));
        (
            self.locality() <= model.locality(),
            self.port == model.port,
            model.scheme.is_none() || self.scheme == model.scheme,
            self.ip().map(|ip| ip.is_ipv6()) == model.ip().map(|ip| ip.is_ipv6()),
            ours.clone().count() == theirs.clone().count(),
            // IP addresses of one network begin alike, and names of one domain end alike.
            if self.ip().is_some() {
                ours.zip(theirs).take_while(|(a, b)| a == b).count()
            } else {
                ours.rev().zip(theirs.rev()).take_while(|(a, b)| a == b).count()
            },
        )
    }

    pub(super) fn parse(text: &str) -> Result<Self, Remark> {
        let refuse = |problem| Remark::about("the address", text, problem);
        let lower = text.to_ascii_lowercase();
        let (scheme, rest) = match lower.split_once("://") {
            None => (None, lower.as_str()),
            Some(("http", rest)) => (Some("http"), rest),
            Some(("https", rest)) => (Some("https"), rest),
            Some(_) => return Err(refuse("is neither http nor https")),
        };
        let authority = rest.strip_suffix('/').unwrap_or(rest);
        if authority.contains(['/', '?', '@']) {
            return Err(refuse("must have a host and a port only"));
        }
        let (host, port) = authority
            .rsplit_once(':')
            .filter(|(_, port)| !port.ends_with(']'))
            .ok_or_else(|| refuse("has no port"))?;
        let port = port.parse().map_err(|_| refuse("has no port between 0 and 65535"))?;
        let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        let host = match host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')) {
            Some(ip) => {
                ip.parse::<IpAddr>().map_err(|_| refuse("has a bad IPv6 address"))?.to_string()
            }
            None if host.contains(':') => {
                return Err(refuse("needs brackets around its IPv6 address"));
            }
            None if (1..=253).contains(&host.len()) && host.bytes().all(is_name_byte) => {
                host.to_owned()
            }
            None => return Err(refuse("has a bad host name")),
        };
        Ok(Self { scheme, host, port })
    }
}

/// For a text that was given as one address, in a flag or a spec. The error quotes it.
impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).map_err(|cause| cause.quoting().to_owned())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scheme {
            Some(scheme) => write!(formatter, "{scheme}://{}", self.authority()),
            None => formatter.write_str(&self.authority()),
        }
    }
}
