//! A host as a key, in the one spelling that RFC 3986, section 6, leaves.

use std::borrow::Cow;
use std::io::Write;
use std::net::Ipv6Addr;

use super::Key;

/// The key for a host that a person names. A scheme before it says which port is the default.
pub(super) fn named(name: Key) -> Key {
    match name.as_text().filter(|_| !name.has_final_host()) {
        Some(text) => text.split_once("://").map_or_else(|| key(text, None), |(scheme, host)| key(host, Some(scheme))),
        None => name,
    }
}

pub(super) fn key(authority: &str, scheme: Option<&str>) -> Key {
    let authority = authority.rsplit('@').next().unwrap_or_default();
    let (host, port) = split_port(authority);
    let (plain_host, plain_port) = (plain_host(host), port.and_then(|port| plain_port(port, scheme)));
    let key = match plain_port {
        None => Key::from(&*plain_host),
        Some(_) if plain_host == host && plain_port == port => authority.into(),
        Some(port) => format!("{plain_host}:{port}").into(),
    };
    key.with_final_host()
}

fn split_port(authority: &str) -> (&str, Option<&str>) {
    let is_port = |(host, port): &(&str, &str)| {
        port.bytes().all(|byte| byte.is_ascii_digit()) && (host.ends_with(']') || !host.contains(':'))
    };
    authority.rsplit_once(':').filter(is_port).map_or((authority, None), |(host, port)| (host, Some(port)))
}

/// `None` for the default port.
fn plain_port<'a>(port: &'a str, scheme: Option<&str>) -> Option<&'a str> {
    let is_among = |names: [&str; 2]| scheme.is_none_or(|it| names.iter().any(|name| name.eq_ignore_ascii_case(it)));
    match port.trim_start_matches('0') {
        "" => (!port.is_empty()).then_some("0"),
        "80" if is_among(["http", "ws"]) => None,
        "443" if is_among(["https", "wss"]) => None,
        port => Some(port),
    }
}

fn plain_host(host: &str) -> Cow<'_, str> {
    if let Some(literal) = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        let (written, zone) = literal.split_at(literal.find('%').unwrap_or(literal.len()));
        if let Some(address) = written.parse().ok().filter(|address| !is_spelt(*address, written)) {
            return format!("[{address}{}]", zone.to_ascii_lowercase()).into();
        }
    } else if host.contains('%') {
        return decode_unreserved(host).trim_end_matches('.').to_ascii_lowercase().into();
    }
    let host = host.trim_end_matches('.');
    if host.bytes().any(|byte| byte.is_ascii_uppercase()) { host.to_ascii_lowercase().into() } else { host.into() }
}

/// Whether `text` is the spelling of RFC 5952. It does not allocate.
fn is_spelt(address: Ipv6Addr, text: &str) -> bool {
    let mut buffer = std::io::Cursor::new([0; 45]);
    write!(buffer, "{address}").is_ok() && buffer.get_ref()[..buffer.position() as usize] == *text.as_bytes()
}

fn decode_unreserved(host: &str) -> String {
    let mut pieces = host.split('%');
    let mut decoded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let byte = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match byte.filter(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(byte)) {
            Some(byte) => decoded.extend([char::from(byte)].into_iter().chain(piece[2..].chars())),
            None => decoded.extend(["%", piece]),
        }
    }
    decoded
}
