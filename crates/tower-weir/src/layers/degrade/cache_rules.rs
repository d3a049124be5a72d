//! What a shared cache may keep and replay (RFC 9111).

use std::time::{Duration, SystemTime};

use http::header::{self, AGE, CACHE_CONTROL, CONNECTION, DATE, EXPIRES, PRAGMA, TRANSFER_ENCODING, VARY};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::base::clock::Nanos;

/// Fields about one connection, and quota figures that were true only for the first caller.
const NOT_STORED: &[&str] = &[
    "age",
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authentication-info",
    "proxy-authorization",
    "proxy-connection",
    "ratelimit",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-ratelimit-limit",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
];

/// The members of a comma-separated field. A comma inside quotes splits too, which can only add restrictions.
pub(super) fn members<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let lines = headers.get_all(name).into_iter();
    lines
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
        .filter(|text| !text.is_empty())
}

/// The arguments of a `Cache-Control` directive, one for each time that it appears. One inside quotes may be real,
/// if a quote was left open, so it counts without its argument: it can forbid, and never allow.
fn directive<'a>(headers: &'a HeaderMap, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let lines = headers.get_all(CACHE_CONTROL).into_iter();
    let members = lines.flat_map(|line| {
        line.as_bytes().split(|&byte| byte == b',').scan(false, |is_quoted, member| {
            Some((std::mem::replace(is_quoted, ends_quoted(*is_quoted, member)), member))
        })
    });
    members.filter_map(move |(is_quoted, member)| {
        let mut parts = member.splitn(2, |&byte| byte == b'=');
        let is_named = parts.next()?.trim_ascii().eq_ignore_ascii_case(name.as_bytes());
        is_named.then(|| parts.next().filter(|_| !is_quoted).unwrap_or_default())
    })
}

fn ends_quoted(mut is_quoted: bool, text: &[u8]) -> bool {
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' if is_quoted => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            _ => {}
        }
    }
    is_quoted
}

fn says(headers: &HeaderMap, name: &str) -> bool {
    directive(headers, name).next().is_some()
}

/// Whole seconds, perhaps quoted. Too many to count is a very long time.
fn seconds(text: &[u8]) -> Option<Nanos> {
    let digits = str::from_utf8(text).ok()?.trim().trim_matches('"');
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| Duration::from_secs(digits.parse().unwrap_or(u64::MAX)).into())
}

/// The shortest time that a directive gives. One that cannot be read gives none at all.
fn lifetime(headers: &HeaderMap, name: &str) -> Option<Nanos> {
    directive(headers, name).map(|argument| seconds(argument).unwrap_or_default()).min()
}

pub(super) fn date(headers: &HeaderMap, name: HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok()
}

/// The statuses whose replies are kept.
pub(super) fn is_good(status: StatusCode) -> bool {
    matches!(status.as_u16(), 200 | 203 | 204)
}

/// The resource has moved, gone or been locked.
pub(super) fn is_withdrawn(status: StatusCode) -> bool {
    matches!(status.as_u16(), 301..=303 | 307 | 308 | 401 | 403 | 404 | 410 | 451)
}

/// A reply may depend on the request's body, which is not part of its key.
pub(super) fn forbids_storing(request: &HeaderMap) -> bool {
    says(request, "no-store")
        || request.contains_key(TRANSFER_ENCODING)
        || content_length(request).is_some_and(|length| length > 0)
}

/// Whether a request takes a reply of this age (section 5.2.1, and RFC 5861).
pub(super) fn accepts(request: &HeaderMap, age: Nanos, fresh_for: Nanos) -> bool {
    if says(request, "no-cache") || members(request, &PRAGMA).any(|member| member.eq_ignore_ascii_case(b"no-cache")) {
        return false;
    }
    let stale_for = Nanos(age.0.saturating_sub(fresh_for.0));
    if let Some(most) = lifetime(request, "stale-if-error") {
        return stale_for <= most;
    }
    // Without an argument, `max-stale` takes any staleness. `max-age=0` asks for a reload.
    directive(request, "max-stale").filter_map(seconds).all(|most| stale_for <= most)
        && lifetime(request, "max-age").is_none_or(|most| age <= most && most > Nanos::ZERO)
        && lifetime(request, "min-fresh").is_none_or(|least| age.0.saturating_add(least.0) <= fresh_for.0)
}

/// The request headers that must match, in order. `None` if no request can match.
pub(super) fn vary(headers: &HeaderMap) -> Option<Vec<HeaderName>> {
    let vary_on = |name: &[u8]| HeaderName::from_bytes(name).ok().filter(|_| name != b"*");
    let mut vary = members(headers, &VARY).map(vary_on).collect::<Option<Vec<_>>>()?;
    vary.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    vary.dedup();
    Some(vary)
}

/// How old a response is, and for how long it may be replayed.
pub(super) struct Freshness {
    pub(super) date: Option<SystemTime>,
    /// How old it was on arrival.
    pub(super) age: Nanos,
    pub(super) fresh_for: Nanos,
    /// The most that its headers allow.
    pub(super) max_age: Nanos,
}

/// `None` if the response must not be kept. `is_personal` means that only one user's key can reach it, and `delay` is
/// how long it took to come.
pub(super) fn freshness(headers: &HeaderMap, is_personal: bool, delay: Nanos) -> Option<Freshness> {
    if says(headers, "no-store") || says(headers, "no-cache") || (!is_personal && says(headers, "private")) {
        return None;
    }
    let (now, dated) = (SystemTime::now(), date(headers, DATE));
    let made = dated.unwrap_or(now);
    let between = |from: SystemTime, to: SystemTime| Nanos::from(to.duration_since(from).unwrap_or_default());
    let stated_age = members(headers, &AGE).next().and_then(seconds).unwrap_or_default();
    let shared_max_age = lifetime(headers, "s-maxage");
    let fresh_for = (shared_max_age.or_else(|| lifetime(headers, "max-age")))
        .or_else(|| date(headers, EXPIRES).map(|expires| between(made, expires)))
        .unwrap_or_default();
    let max_age = match lifetime(headers, "stale-if-error") {
        _ if shared_max_age.is_some() || says(headers, "must-revalidate") || says(headers, "proxy-revalidate") => {
            fresh_for
        }
        Some(stale_for) => Nanos(fresh_for.0 + stale_for.0),
        None => Nanos::CENTURY,
    };
    // It may have been made as soon as it was asked for (section 4.2.3).
    let age = Nanos(stated_age.0 + delay.0).max(between(made, now));
    Some(Freshness { date: dated, age, fresh_for, max_age })
}

/// The fields to keep, copied so that they hold on to no connection's buffer.
pub(super) fn stored_fields(headers: &HeaderMap) -> Vec<(HeaderName, HeaderValue)> {
    let is_hop_by_hop =
        |name: &str| members(headers, &CONNECTION).any(|named| named.eq_ignore_ascii_case(name.as_bytes()));
    (headers.iter())
        .filter(|(name, _)| !NOT_STORED.contains(&name.as_str()) && !is_hop_by_hop(name.as_str()))
        .filter_map(|(name, value)| Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?)))
        .collect()
}

pub(super) fn content_length(headers: &HeaderMap) -> Option<usize> {
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}
