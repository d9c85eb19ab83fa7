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

    /// How surely it leads whoever dials it to their own machine.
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
