//! One coordinator's address, read as FoundationDB reads it, quirks included.

use std::net::{IpAddr, Ipv4Addr};

use super::error::{Remark, quoted};

/// FoundationDB appends this to an address that it got by resolving a name.
const FROM_HOSTNAME: &str = "(fromHostname)";

pub struct Coordinator {
    /// `host:port` or `host:port:tls`: the part that counts in a comparison.
    pub address: String,
    pub is_name: bool,
    pub warning: Option<Remark>,
    from_hostname: bool,
}

impl Coordinator {
    pub fn parse(text: &str) -> Result<Self, Remark> {
        if is_dns_name(text) {
            let address = text.to_owned();
            return Ok(Self { address, is_name: true, warning: None, from_hostname: false });
        }
        let suffix = text.split_once(FROM_HOSTNAME);
        let flagged = suffix.map_or(text, |(before, _)| before);
        let socket = flagged.strip_suffix(":tls").unwrap_or(flagged);
        let (ip, port, exact) = match socket.strip_prefix('[') {
            Some(bracketed) => read_bracketed(bracketed),
            None => read_dotted(socket),
        }
        .ok_or_else(|| explain(text, socket))?;

        let address = format!("{}:{port}{}", spell(ip), &flagged[socket.len()..]);
        let exact = exact && suffix.is_none_or(|(_, after)| after.is_empty());
        let warning = (!exact).then(|| {
            let why = "it wraps a number that is out of range and ignores trailing text";
            // The first wording is for a value that must not be shown, such as a Secret's.
            Remark::new(
                format!("FoundationDB reads a coordinator as another address: {why}"),
                format!("FoundationDB reads {} as {address}: {why}", quoted(text)),
            )
        });
        Ok(Self { address, is_name: false, warning, from_hostname: suffix.is_some() })
    }

    pub fn canonical(&self) -> String {
        let suffix = if self.from_hostname { FROM_HOSTNAME } else { "" };
        [&self.address, suffix].concat()
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Anything shaped like `labels:port` is a name, unless it looks like an IPv4 address. FoundationDB's
/// test for that counts digits, not labels: `1.2.3:4500` is a name, and `10.2.3:4500` is not.
fn is_dns_name(text: &str) -> bool {
    let Some((host, port)) = text.strip_suffix(":tls").unwrap_or(text).split_once(':') else {
        return false;
    };
    let labels = || host.strip_suffix('.').unwrap_or(host).split('.');
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
    };
    let is_numeric = labels().all(is_digits) && labels().map(str::len).sum::<usize>() >= 4;
    is_digits(port) && labels().all(is_label) && !is_numeric
}

/// C's `strtol`: a leading integer, saturated, and the rest of the text.
fn leading_integer(text: &str) -> Option<(i64, &str)> {
    // It skips leading white space. The other kinds were removed when the file was read.
    let text = text.trim_start_matches(['\x0b', '\x0c']);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
    let limit = if text.starts_with('-') { i64::MIN } else { i64::MAX };
    let number = text[..text.len() - rest.len()].parse().unwrap_or(limit);
    (rest.len() < unsigned.len()).then_some((number, rest))
}

/// The address, the port, and whether they are what was written.
type Socket = (IpAddr, u16, bool);

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "FoundationDB wraps")]
fn read_dotted(mut text: &str) -> Option<Socket> {
    let (mut bits, mut exact) = (0_u32, true);
    for separator in ['.', '.', '.', ':'] {
        let (octet, rest) = leading_integer(text)?;
        text = rest.strip_prefix(separator)?;
        bits = (bits << 8).wrapping_add(octet as u32);
        exact &= u8::try_from(octet).is_ok();
    }
    let (port, rest) = leading_integer(text)?;
    let exact = exact && u16::try_from(port).is_ok();
    rest.is_empty().then_some((Ipv4Addr::from_bits(bits).into(), port as u16, exact))
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "FoundationDB wraps")]
fn read_bracketed(text: &str) -> Option<Socket> {
    let (host, port) = text.split_once(']')?;
    let ip = match host.split_once('%') {
        Some((unscoped, _)) => IpAddr::V6(unscoped.parse().ok()?),
        None => host.parse().ok()?,
    };
    let (port, rest) = leading_integer(port.strip_prefix(':')?)?;
    let port = i32::try_from(port).ok()?;
    Some((ip, port as u16, rest.is_empty() && u16::try_from(port).is_ok()))
}

fn spell(ip: IpAddr) -> String {
    match ip {
        IpAddr::V4(ip) => ip.to_string(),
        // C's inet_ntop still writes the old IPv4-compatible range with dots.
        IpAddr::V6(ip) => match u32::try_from(ip.to_bits()) {
            Ok(low) if low > 0xffff => format!("[::{}]", Ipv4Addr::from_bits(low)),
            _ => format!("[{ip}]"),
        },
    }
}

fn explain(text: &str, socket: &str) -> Remark {
    let problem = if socket.contains("://") {
        "is a URL; write host:port"
    } else if !socket.contains(':') || socket.ends_with([']', ':']) {
        "has no port"
    } else if !socket.starts_with('[') && socket.matches(':').count() > 2 {
        "has too many colons; an IPv6 address needs brackets, as in [::1]:4501"
    } else {
        "is not IPv4:port, [IPv6]:port or name:port, with an optional :tls"
    };
    Remark::naming("the coordinator", text, problem)
}

/// The socket address of a coordinator in `Value::members`. `None` if it has a host name.
pub fn socket_of(coordinator: &str) -> Option<std::net::SocketAddr> {
    coordinator.trim_end_matches(":tls").parse().ok()
}
