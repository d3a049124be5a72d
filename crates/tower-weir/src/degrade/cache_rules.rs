//! What a shared cache may keep and replay (RFC 9111), made stricter about credentials.

use std::time::{Duration, SystemTime};

use http::header::{self, AGE, CACHE_CONTROL, CONNECTION, DATE, EXPIRES, PRAGMA, USER_AGENT, VARY};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::substitute::X_DEGRADED;
use crate::clock::Nanos;
use crate::protocol::Head;

/// A header whose name holds one of these is taken to say who is asking.
const CREDENTIAL_WORDS: &[&str] = &[
    "account",
    "assertion",
    "auth",
    "bearer",
    "cert",
    "client-id",
    "consumer",
    "cookie",
    "credential",
    "customer",
    "email",
    "identity",
    "jwt",
    "key",
    "login",
    "oidc",
    "passw",
    "principal",
    "secret",
    "session",
    "signature",
    "tenant",
    "token",
    "-uid",
    "user",
];

/// A reply's header whose name holds one of these is taken to hand its caller a credential.
const ISSUING_WORDS: &[&str] =
    &["access-token", "auth-token", "authorization", "csrf", "jwt", "refresh-token", "session", "set-cookie", "xsrf"];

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
fn members<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> + use<'a> {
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

fn date(headers: &HeaderMap, name: HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok()
}

fn holds_secret(headers: &HeaderMap, words: &[&str], also: &[HeaderName]) -> bool {
    headers.iter().any(|(name, value)| {
        let is_harmless = name == USER_AGENT || name == "sec-fetch-user";
        value.is_sensitive()
            || also.contains(name)
            || (!is_harmless && words.iter().any(|word| name.as_str().contains(word)))
    })
}

pub(super) fn has_credentials(head: &Head<'_>, also: &[HeaderName]) -> bool {
    holds_secret(head.headers(), CREDENTIAL_WORDS, also)
        || head.uri().authority().is_some_and(|host| host.as_str().contains('@'))
}

pub(super) fn issues_credentials(response: &HeaderMap, also: &[HeaderName]) -> bool {
    holds_secret(response, ISSUING_WORDS, also)
}

/// Whether a reply that is not kept makes the kept one wrong: the resource has changed, moved, gone or been locked.
pub(super) fn supersedes(status: StatusCode, headers: &HeaderMap) -> bool {
    matches!(status.as_u16(), 200 | 203 | 204 | 301..=303 | 307 | 308 | 401 | 403 | 404 | 410 | 451)
        && !headers.contains_key(X_DEGRADED)
}

pub(super) fn forbids_storing(request: &HeaderMap) -> bool {
    says(request, "no-store")
}

pub(super) fn forbids_replay(request: &HeaderMap) -> bool {
    says(request, "no-cache") || members(request, &PRAGMA).any(|member| member.eq_ignore_ascii_case(b"no-cache"))
}

/// The terms on which a response may be replayed.
pub(super) struct Terms {
    /// How old it was on arrival.
    pub(super) age: Nanos,
    pub(super) max_age: Nanos,
    /// The request headers that must match, in order.
    pub(super) vary: Vec<HeaderName>,
}

/// `None` if the response must not be kept. `is_personal` means that only one user's key can reach it.
pub(super) fn terms(status: StatusCode, headers: &HeaderMap, is_personal: bool) -> Option<Terms> {
    let is_good = matches!(status, StatusCode::OK | StatusCode::NON_AUTHORITATIVE_INFORMATION | StatusCode::NO_CONTENT);
    let is_forbidden =
        says(headers, "no-store") || says(headers, "no-cache") || (!is_personal && says(headers, "private"));
    if !is_good || is_forbidden || headers.contains_key(X_DEGRADED) {
        return None;
    }
    let vary_on = |name: &[u8]| HeaderName::from_bytes(name).ok().filter(|_| name != b"*");
    let mut vary = members(headers, &VARY).map(vary_on).collect::<Option<Vec<_>>>()?;
    vary.sort_by(|a, b| a.as_str().cmp(b.as_str()));

    let now = SystemTime::now();
    let made = date(headers, DATE).unwrap_or(now);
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
    Some(Terms { age: stated_age.max(between(made, now)), max_age, vary })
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
