//! Whose doing a failed request is. The breaker, the adaptive limits and Degrade all go by this.

use std::error::Error;

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};

use super::grpc;
use crate::request::rejection::{Reason, causes};

/// Why a request failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    Backend,
    /// The backend overran a timeout that the caller has no say in.
    Timeout,
    /// The backend overran a deadline that the caller may have chosen.
    Deadline,
    /// The backend is too busy, and says when to come back.
    Overload,
    /// The backend holds this caller to a limit, and says when to come back.
    Quota,
    /// The reply says that the request could not be sent or understood.
    Request,
    /// The caller's deadline left the backend too little time.
    Hurry,
    /// The request's body broke, or came too slowly.
    Upload,
}

/// How the texts of errors in a request begin. hyper-util and h2 have no other way to tell their errors apart, and
/// going by text needs no dependency on any of them.
const REQUEST_ERRORS: &[&str] = &[
    // hyper
    "error from user's Body stream",
    "user body write aborted",
    "user sent CONNECT request",
    // hyper-util
    "client error (User",
    "invalid URL, ",
    // h2. hyper resets a stream whose request body fails, and reports only the reset.
    "stream error sent by user",
    "user error: malformed headers",
    "user error: request URI",
];

/// tonic's text for a deadline that has passed, in an error and in a CANCELLED status.
const TIMEOUT_EXPIRED: &str = "Timeout expired";
/// h2's text for a reset with CANCEL, by which other gRPC servers end a call at its deadline.
const CANCELLED_BY_SERVER: &str = "stream error received: stream no longer needed";

/// How a server's messages about an unreadable request begin. gRPC gives those the status of a server's own fault.
const UNREADABLE_REQUESTS: &[&str] = &[
    "Missing request message.",
    "More than one request message.",
    "Unexpected EOF decoding stream.",
    "failed to decode Protobuf message",
    "protocol error: received message with",
    "Error decompressing",
    "error reading a body from connection",
    "h2 protocol error: error reading a body from connection",
];

impl Blame {
    #[cold]
    pub(super) fn of_error(error: &(dyn Error + 'static)) -> Self {
        causes(error).find_map(Self::of_cause).unwrap_or(Self::Backend)
    }

    fn of_cause(cause: &(dyn Error + 'static)) -> Option<Self> {
        let text = cause.to_string();
        if cause.is::<http::Error>() || cause.is::<http::uri::InvalidUri>() || begins_with(&text, REQUEST_ERRORS) {
            return Some(Self::Request);
        }
        matches!(text.as_str(), TIMEOUT_EXPIRED | CANCELLED_BY_SERVER).then_some(Self::Deadline)
    }

    /// `None` for a status that is no failure.
    #[inline]
    pub(super) fn of_http(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        match status.as_u16() {
            ..429 => None,
            429 => says_when_to_retry(headers).then_some(Self::Quota),
            503 if says_when_to_retry(headers) => Some(Self::Overload),
            // Any caller can ask for a method or a version that the server lacks.
            501 | 505 => Some(Self::Request),
            504 => Some(Self::Deadline),
            _ => status.is_server_error().then_some(Self::Backend),
        }
    }

    /// `None` for a status that is no failure. UNIMPLEMENTED is none: any caller can cause it.
    pub(super) fn of_grpc(status: u16, headers: &HeaderMap) -> Option<Self> {
        let message = || grpc::message(headers);
        let has_pushback = || headers.get(&grpc::PUSHBACK).and_then(grpc::pushback).is_some();
        Some(match status {
            grpc::RESOURCE_EXHAUSTED if has_pushback() => Self::Quota,
            grpc::UNAVAILABLE if has_pushback() => Self::Overload,
            grpc::DEADLINE_EXCEEDED if message() == Reason::DeadlinePassed.detail() => Self::Hurry,
            grpc::DEADLINE_EXCEEDED if message() == Reason::TimedOut.detail() => Self::Timeout,
            grpc::DEADLINE_EXCEEDED => Self::Deadline,
            grpc::CANCELLED if message() == TIMEOUT_EXPIRED => Self::Deadline,
            // The code for a request stream that was reset follows the reason that the caller gave.
            grpc::UNKNOWN | grpc::INTERNAL | grpc::UNAVAILABLE if is_about_request(&message()) => Self::Request,
            grpc::UNKNOWN | grpc::INTERNAL | grpc::UNAVAILABLE | grpc::DATA_LOSS => Self::Backend,
            _ => return None,
        })
    }
}

fn begins_with(text: &str, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|beginning| text.starts_with(beginning))
}

fn is_about_request(message: &str) -> bool {
    begins_with(message, UNREADABLE_REQUESTS) && !message.contains("while receiving response")
}

#[cold]
fn says_when_to_retry(headers: &HeaderMap) -> bool {
    let Some(value) = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()).map(str::trim) else {
        return false;
    };
    value.parse().is_ok_and(|seconds: f64| seconds.is_finite() && seconds >= 0.0)
        || httpdate::parse_http_date(value).is_ok()
}
