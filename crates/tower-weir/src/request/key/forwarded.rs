//! Reads `X-Forwarded-For` and `Forwarded` from the right, where the client cannot write.

use std::net::IpAddr;

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName};

/// Each hop's address, the nearest first. `None` is a hop that names none.
pub(super) fn nearest_first<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = Option<IpAddr>> + 'a {
    let has_pairs = name == FORWARDED;
    let hops = headers.get_all(name).into_iter().rev().flat_map(|line| rsplit_unquoted(line.as_bytes(), b','));
    hops.filter(|hop| !hop.is_empty()).map(move |hop| node(if has_pairs { for_parameter(hop)? } else { hop }))
}

/// Splits from the right, so that an unclosed quote from the client cannot swallow what a proxy appended.
fn rsplit_unquoted(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let mut quoted = false;
        for (index, &byte) in text.iter().enumerate().rev() {
            if byte == b'"' {
                // Inside a string, every quote but the opening one follows a backslash.
                quoted = !quoted || text[..index].ends_with(b"\\");
            } else if byte == separator && !quoted {
                rest = Some(&text[..index]);
                return Some(text[index + 1..].trim_ascii());
            }
        }
        Some(text.trim_ascii())
    })
}

fn for_parameter(hop: &[u8]) -> Option<&[u8]> {
    rsplit_unquoted(hop, b';').find_map(|pair| {
        let (name, value) = pair.split_at(pair.iter().position(|&byte| byte == b'=')?);
        name.trim_ascii().eq_ignore_ascii_case(b"for").then(|| value[1..].trim_ascii())
    })
}

/// `v4`, `v4:port`, `v6`, `[v6]` or `[v6]:port`, perhaps quoted, perhaps with a zone.
pub(super) fn node(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?;
    // In a quoted string, any character may follow a backslash (RFC 9110, 5.6.4).
    let unescaped = (text.starts_with('"') && text.contains('\\')).then(|| text.replace('\\', ""));
    let text = unescaped.as_deref().unwrap_or(text).trim_matches('"');
    let parse = |address: &str| address.split('%').next()?.parse().ok();
    match text.strip_prefix('[') {
        Some(bracketed) => parse(bracketed.split_once(']')?.0),
        None => parse(text).or_else(|| parse(text.rsplit_once(':')?.0)),
    }
}
