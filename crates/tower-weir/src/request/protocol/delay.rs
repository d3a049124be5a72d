//! Reads how long a server asks its client to wait.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};
use httpdate::parse_http_date;

use super::grpc;

#[derive(Clone, Copy)]
pub(crate) enum Delay {
    Unstated,
    AtLeast(Duration),
    /// gRPC's pushback, where the jitter is the server's to add.
    Exactly(Duration),
}

/// The server forbids a retry, or names a time that cannot be read, so that any retry may be early.
struct NoRetry;

impl Delay {
    pub(crate) fn stated(self) -> Option<Duration> {
        if let Self::AtLeast(wait) | Self::Exactly(wait) = self { Some(wait) } else { None }
    }

    /// The longest wait that a response asks for. `None` if it must not be retried.
    pub(crate) fn asked_in(headers: &HeaderMap) -> Option<Self> {
        Some(match (pushback(headers).ok()?, retry_after(headers).ok()?) {
            (Some(exact), least) if Some(exact) >= least => Self::Exactly(exact),
            (_, least) => least.map_or(Self::Unstated, Self::AtLeast),
        })
    }
}

/// There may be only one.
fn pushback(headers: &HeaderMap) -> Result<Option<Duration>, NoRetry> {
    let mut values = headers.get_all(&grpc::PUSHBACK).iter();
    values.next().map(|value| grpc::pushback(value).filter(|_| values.next().is_none()).ok_or(NoRetry)).transpose()
}

/// RFC 9110, section 10.2.3. A server and its proxy may each give a value, on two lines or joined in one.
fn retry_after(headers: &HeaderMap) -> Result<Option<Duration>, NoRetry> {
    let mut longest = None;
    for line in headers.get_all(RETRY_AFTER) {
        let line = String::from_utf8_lossy(line.as_bytes());
        if let Ok(then) = parse_http_date(&line) {
            longest = longest.max(Some(then.duration_since(servers_time(headers)).unwrap_or_default()));
            continue;
        }
        for value in line.split(", ").map(str::trim) {
            let is_negative = value.strip_prefix('-').and_then(seconds).is_some();
            if !is_negative && value.contains(|letter: char| letter.is_ascii_digit()) {
                longest = longest.max(Some(seconds(value).ok_or(NoRetry)?));
            }
        }
    }
    Ok(longest)
}

/// Counting from the server's own date makes a difference between the two clocks harmless.
fn servers_time(headers: &HeaderMap) -> SystemTime {
    headers.get(DATE).and_then(|date| parse_http_date(date.to_str().ok()?).ok()).unwrap_or_else(SystemTime::now)
}

/// The standard has only whole seconds, but servers send fractions too.
fn seconds(text: &str) -> Option<Duration> {
    let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let seconds = text.parse().ok().filter(|_| is_decimal)?;
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
