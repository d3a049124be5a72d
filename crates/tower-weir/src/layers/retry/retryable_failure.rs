//! Reads from an attempt's end whether another may do better, and when.

use std::error::Error;
use std::io;

use http::Response;

use crate::request::chain::{CUTOFF, Cutoff, NO_RETRY};
use crate::request::protocol::{BoxError, Delay, grpc};
use crate::request::rejection::{Reason, Rejection, causes};

/// What is known of whether the backend acted on the request.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// A request was stopped before it left this process.
    Stopped,
    /// The server says that it refused.
    Refused,
    Unknown,
}

/// A failure that may pass.
pub(super) struct RetryableFailure {
    pub(super) reach: Reach,
    pub(super) delay: Delay,
}

impl RetryableFailure {
    const UNEXPLAINED: Self = Self { reach: Reach::Unknown, delay: Delay::Unstated };

    pub(super) fn of<B>(result: &Result<Response<B>, BoxError>) -> Option<Self> {
        match result {
            Ok(response) if is_final(response) => None,
            Ok(response) => response.extensions().get().map_or_else(|| Self::of_response(response), Self::of_rejection),
            Err(error) => Rejection::find(&**error).map_or_else(|| Some(Self::of_error(&**error)), Self::of_rejection),
        }
    }

    fn of_rejection(rejection: &Rejection) -> Option<Self> {
        if rejection.reason() == Reason::TimedOut {
            return Some(Self::UNEXPLAINED);
        }
        let wait = rejection.retry_after().filter(|_| !rejection.is_throttled())?;
        Some(Self { reach: Reach::Stopped, delay: Delay::AtLeast(wait) })
    }

    fn of_error(error: &(dyn Error + 'static)) -> Self {
        let mut kinds = causes(error).filter_map(<dyn Error>::downcast_ref).map(io::Error::kind);
        let never_connected = kinds.any(|kind| kind == io::ErrorKind::ConnectionRefused);
        Self { reach: if never_connected { Reach::Stopped } else { Reach::Unknown }, delay: Delay::Unstated }
    }

    fn of_response<B>(response: &Response<B>) -> Option<Self> {
        let headers = response.headers();
        let has_pushback = || headers.contains_key(&grpc::PUSHBACK);
        let is_refusal = match (grpc::status(headers), response.status().as_u16()) {
            (Some(grpc::UNAVAILABLE), _) => has_pushback(),
            // Without pushback, RESOURCE_EXHAUSTED may as well mean that the message is too large.
            (Some(grpc::RESOURCE_EXHAUSTED), _) if has_pushback() => true,
            (None, 429 | 503) => true,
            (None, 408 | 502 | 504) => false,
            _ => return None,
        };
        let delay = Delay::asked_in(headers)?;
        // A fallback may stand in for a call that ran.
        let is_refusal = is_refusal && !matches!(delay, Delay::Unstated) && !headers.contains_key("x-degraded");
        Some(Self { reach: if is_refusal { Reach::Refused } else { Reach::Unknown }, delay })
    }
}

/// A service further down has had its retry, or the server is shedding, and would refuse the same cohort again.
fn is_final<B>(response: &Response<B>) -> bool {
    let headers = response.headers();
    let cutoff = headers.get(&CUTOFF).and_then(|value| Cutoff::parse(value.to_str().ok()?.trim()));
    let is_unavailable = response.status().as_u16() == 503 || grpc::status(headers) == Some(grpc::UNAVAILABLE);
    headers.contains_key(&NO_RETRY) || (is_unavailable && cutoff > Some(Cutoff::NONE))
}
