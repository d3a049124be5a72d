//! gRPC's headers and status codes.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

pub(crate) static STATUS: HeaderName = HeaderName::from_static("grpc-status");
pub(crate) static MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
pub(crate) static PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");
pub(crate) static TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

pub(super) const CANCELLED: u16 = 1;
pub(super) const UNKNOWN: u16 = 2;
const INVALID_ARGUMENT: u16 = 3;
pub(super) const DEADLINE_EXCEEDED: u16 = 4;
const PERMISSION_DENIED: u16 = 7;
pub(crate) const RESOURCE_EXHAUSTED: u16 = 8;
pub(super) const INTERNAL: u16 = 13;
pub(crate) const UNAVAILABLE: u16 = 14;
pub(super) const DATA_LOSS: u16 = 15;
const LAST_DEFINED: u16 = 16;

/// The status in headers or trailers. One that cannot be read, or that gRPC does not define, is UNKNOWN.
pub(crate) fn status(headers: &HeaderMap) -> Option<u16> {
    let value = headers.get(&STATUS)?;
    Some(value.to_str().ok().and_then(|code| code.parse().ok()).filter(|&code| code <= LAST_DEFINED).unwrap_or(UNKNOWN))
}

/// The status's message, with its spaces decoded. That is enough to recognise one.
pub(super) fn message(headers: &HeaderMap) -> String {
    headers.get(&MESSAGE).and_then(|value| value.to_str().ok()).unwrap_or_default().replace("%20", " ")
}

/// Percent-encodes what gRPC does not allow in a message.
pub(super) fn encode_message(text: &'static str) -> HeaderValue {
    let is_plain = |byte| matches!(byte, b' '..=b'~') && byte != b'%';
    if text.bytes().all(is_plain) {
        return HeaderValue::from_static(text);
    }
    let encode = |byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") };
    HeaderValue::try_from(text.bytes().map(encode).collect::<String>()).unwrap_or(HeaderValue::from_static(""))
}

/// The wait in a pushback (gRFC A6). A negative or unreadable one means never to try again.
pub(crate) fn pushback(value: &HeaderValue) -> Option<Duration> {
    let millis: i32 = value.to_str().ok()?.parse().ok()?;
    Some(Duration::from_millis(millis.try_into().ok()?))
}

/// The gRPC twin of a refusal's HTTP status.
pub(super) fn twin(status: StatusCode) -> u16 {
    match status {
        StatusCode::TOO_MANY_REQUESTS => RESOURCE_EXHAUSTED,
        StatusCode::SERVICE_UNAVAILABLE => UNAVAILABLE,
        StatusCode::GATEWAY_TIMEOUT => DEADLINE_EXCEEDED,
        StatusCode::BAD_REQUEST => INVALID_ARGUMENT,
        StatusCode::FORBIDDEN => PERMISSION_DENIED,
        _ => INTERNAL,
    }
}

/// Reads `grpc-timeout`: up to eight digits and a unit. A malformed one sets no deadline.
#[inline]
pub(crate) fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let (unit, digits) = headers.get(&TIMEOUT)?.as_bytes().split_last()?;
    if !(1..=8).contains(&digits.len()) || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let count = digits.iter().fold(0, |count, digit| count * 10 + u64::from(digit - b'0'));
    Some(match unit {
        b'H' => Duration::from_secs(count * 3600),
        b'M' => Duration::from_secs(count * 60),
        b'S' => Duration::from_secs(count),
        b'm' => Duration::from_millis(count),
        b'u' => Duration::from_micros(count),
        b'n' => Duration::from_nanos(count),
        _ => return None,
    })
}

/// In the finest unit that needs no more than eight digits. gRPC allows no 0. A header map that is full stays as it is.
pub(crate) fn set_timeout(headers: &mut HeaderMap, time_left: Duration) {
    let seconds = u128::from(time_left.as_secs());
    let counts =
        [(time_left.as_micros().max(1), 'u'), (time_left.as_millis(), 'm'), (seconds, 'S'), (seconds / 3600, 'H')];
    let fitting = counts.into_iter().find(|(count, _)| *count < 100_000_000);
    if let Some(timeout) = fitting.and_then(|(count, unit)| HeaderValue::try_from(format!("{count}{unit}")).ok()) {
        _ = headers.try_insert(&TIMEOUT, timeout);
    }
}
