//! Reads from an attempt's end whether another may do better, and when.

use std::error::Error;
use std::io;
use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, Response};

use crate::protocol::{BoxError, grpc};
use crate::rejection::{Reason, Rejection};

/// What is known of whether the backend acted on the request.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    NeverSent,
    /// The server says that it refused.
    Refused,
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) enum Delay {
    Unstated,
    AtLeast(Duration),
    /// gRPC's pushback, where the jitter is the server's to add.
    Exactly(Duration),
}

/// A failure that may pass.
pub(super) struct Setback {
    pub(super) reach: Reach,
    pub(super) delay: Delay,
}

impl Setback {
    const UNEXPLAINED: Self = Self { reach: Reach::Unknown, delay: Delay::Unstated };

    pub(super) fn of<B>(result: &Result<Response<B>, BoxError>) -> Option<Self> {
        match result {
            Ok(response) => response.extensions().get().map_or_else(|| Self::of_response(response), Self::of_rejection),
            Err(error) => Rejection::find(&**error).map_or_else(|| Some(Self::of_error(&**error)), Self::of_rejection),
        }
    }

    fn of_rejection(rejection: &Rejection) -> Option<Self> {
        if rejection.reason() == Reason::TimedOut {
            return Some(Self::UNEXPLAINED);
        }
        Some(Self { reach: Reach::NeverSent, delay: Delay::AtLeast(rejection.retry_after()?) })
    }

    fn of_error(error: &(dyn Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |&error| error.source()).take(33);
        let mut kinds = causes.filter_map(<dyn Error>::downcast_ref).map(io::Error::kind);
        let never_connected = kinds.any(|kind| kind == io::ErrorKind::ConnectionRefused);
        Self { reach: if never_connected { Reach::NeverSent } else { Reach::Unknown }, delay: Delay::Unstated }
    }

    fn of_response<B>(response: &Response<B>) -> Option<Self> {
        let headers = response.headers();
        if let Some(status) = grpc::status(headers) {
            return Self::of_grpc(status, headers);
        }
        let reach = match response.status().as_u16() {
            429 | 503 => Reach::Refused,
            408 | 502 | 504 => Reach::Unknown,
            _ => return None,
        };
        Some(retry_after(headers).map_or(Self::UNEXPLAINED, |wait| Self { reach, delay: Delay::AtLeast(wait) }))
    }

    fn of_grpc(status: u16, headers: &HeaderMap) -> Option<Self> {
        match (status, headers.get(&grpc::PUSHBACK)) {
            (grpc::UNAVAILABLE, None) => Some(Self::UNEXPLAINED),
            // Without pushback, RESOURCE_EXHAUSTED may as well mean that the message is too large.
            (grpc::UNAVAILABLE | grpc::RESOURCE_EXHAUSTED, Some(pushback)) => {
                let millis: i32 = pushback.to_str().ok()?.parse().ok()?;
                let wait = Duration::from_millis(millis.try_into().ok()?);
                Some(Self { reach: Reach::Refused, delay: Delay::Exactly(wait) })
            }
            _ => None,
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let value = text(RETRY_AFTER).filter(|value| !value.is_empty())?;
    if value.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(value.parse().map_or(Duration::MAX, Duration::from_secs));
    }
    // Counting from the server's own date makes a difference between the two clocks harmless.
    let now = text(DATE).and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or_else(SystemTime::now);
    Some(httpdate::parse_http_date(value).ok()?.duration_since(now).unwrap_or_default())
}
