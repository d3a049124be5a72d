//! The one type of every refusal.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use http::StatusCode;

use crate::base::clock::Nanos;
use crate::base::name::Name;

macro_rules! reasons {
    ($($variant:ident = $label:literal, $status:literal $title:literal, $detail:literal;)*) => {
        /// Why a request was refused.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Reason {
            $(#[doc = concat!($status, ": ", $detail, ".")] $variant,)*
        }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in a problem document's `reason` member, such as `rate_exceeded`.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $label,)* }
            }

            /// The HTTP status of a refusal for this reason.
            pub fn status(self) -> StatusCode {
                let code = match self { $(Self::$variant => $status,)* };
                StatusCode::from_u16(code).unwrap_or(StatusCode::SERVICE_UNAVAILABLE)
            }

            pub(crate) fn detail(self) -> &'static str {
                match self { $(Self::$variant => $detail,)* }
            }

            pub(crate) fn problem_json(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!(
                        r#"{"title":""#, $title, r#"","status":"#, $status,
                        r#","reason":""#, $label, r#"","detail":""#, $detail, r#""}"#
                    ),)*
                }
            }
        }
    };
}

reasons! {
    RateExceeded = "rate_exceeded", 429 "Too Many Requests", "the rate limit is used up";
    KeyConcurrencyExceeded = "key_concurrency_exceeded", 429 "Too Many Requests", "this caller has too many requests in progress";
    QueueFull = "queue_full", 503 "Service Unavailable", "the queue is full";
    WaitTooLong = "wait_too_long", 503 "Service Unavailable", "the wait was, or would be, too long";
    OverConcurrency = "over_concurrency", 503 "Service Unavailable", "too many requests are in progress";
    Shed = "shed", 503 "Service Unavailable", "the service is overloaded and serves more important requests first";
    CircuitOpen = "circuit_open", 503 "Service Unavailable", "the backend is failing and is given time to recover";
    StoreDown = "store_down", 503 "Service Unavailable", "the store of the limits cannot be reached";
    SwitchedOff = "switched_off", 503 "Service Unavailable", "this feature is switched off for now";
    NotReady = "not_ready", 503 "Service Unavailable", "the backend did not become ready in time";
    TooManyKeys = "too_many_keys", 503 "Service Unavailable", "there is no room to track another caller";
    DeadlinePassed = "deadline_passed", 504 "Gateway Timeout", "the request cannot finish before its deadline";
    TimedOut = "timed_out", 504 "Gateway Timeout", "the backend did not answer in time";
    MissingKey = "missing_key", 400 "Bad Request", "the request does not say who sends it";
    MalformedKey = "malformed_key", 400 "Bad Request", "what identifies the sender is repeated or unreadable";
    CostTooHigh = "cost_too_high", 400 "Bad Request", "the request costs more than the limit can ever allow";
    Denied = "denied", 403 "Forbidden", "this caller is not allowed";
    Misconfigured = "misconfigured", 500 "Internal Server Error", "the limit is set up wrongly, and the log says how";
}

impl Reason {
    /// Whether the same request may pass later.
    #[inline]
    pub(crate) fn is_temporary(self) -> bool {
        matches!(self.status(), StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A refusal by one of the layers.
///
/// It rides in the extensions of a refusing response, or in the source chain of an error:
///
/// ```
/// use tower_weir::{Reason, Rejection};
///
/// fn in_response<B>(response: &http::Response<B>) -> Option<Reason> {
///     response.extensions().get::<Rejection>().map(Rejection::reason)
/// }
///
/// fn in_error(error: &tower::BoxError) -> Option<Reason> {
///     Rejection::find(error.as_ref()).map(Rejection::reason)
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    reason: Reason,
    layer: Name,
    retry_after: Option<Nanos>,
}

impl Rejection {
    /// A temporary refusal that cannot tell when it ends suggests one second.
    #[inline]
    pub(crate) fn new(reason: Reason, layer: Name, retry_after: Option<Nanos>) -> Self {
        Self { reason, layer, retry_after: retry_after.or_else(|| reason.is_temporary().then_some(Nanos::SECOND)) }
    }

    /// Finds a rejection in `error` or among its first 32 sources.
    pub fn find<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Self> {
        std::iter::successors(Some(error), |&error| error.source()).take(33).find_map(<dyn Error>::downcast_ref)
    }

    /// Why the request was refused.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The name of the layer that refused.
    pub fn layer(&self) -> &str {
        self.layer.as_str()
    }

    /// How long to wait before trying again, or `None` when waiting will not help.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after.map(Duration::from)
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "refused by {:?}: {}", self.layer, self.reason.detail())?;
        self.retry_after().map_or(Ok(()), |wait| write!(f, "; retry in {wait:?}"))
    }
}

impl Error for Rejection {}
