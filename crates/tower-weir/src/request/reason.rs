//! Why a request is refused.

use std::fmt;

use http::StatusCode;

/// Stamps out the variants' names from the table below.
macro_rules! reasons {
    ($($variant:ident = $label:literal, $status:literal, $detail:literal;)*) => {
        /// Why a request was refused. Each variant's description starts with the HTTP status of the refusal.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Reason {
            $(#[doc = concat!($status, ": ", $detail, ".")] $variant,)*
        }

        const ALL: &[Reason] = &[$(Reason::$variant),*];
        const TABLE: &[(&str, u16, &str)] = &[$(($label, $status, $detail)),*];
    };
}

reasons! {
    RateExceeded = "rate_exceeded", 429, "the rate limit is used up";
    KeyConcurrencyExceeded = "key_concurrency_exceeded", 429, "this caller has too many requests in progress";
    QueueFull = "queue_full", 503, "the queue is full";
    WaitTooLong = "wait_too_long", 503, "the wait was, or would be, too long";
    OverConcurrency = "over_concurrency", 503, "too many requests are in progress";
    Shed = "shed", 503, "the service is overloaded and serves more important requests first";
    CircuitOpen = "circuit_open", 503, "the backend is failing and is given time to recover";
    StoreDown = "store_down", 503, "the store of the limits cannot be reached";
    SwitchedOff = "switched_off", 503, "this feature is switched off for now";
    NotReady = "not_ready", 503, "the backend did not become ready in time";
    TooManyKeys = "too_many_keys", 503, "there is no room to track another caller";
    DeadlinePassed = "deadline_passed", 504, "the request cannot finish before its deadline";
    TimedOut = "timed_out", 504, "the backend did not answer in time";
    MissingKey = "missing_key", 400, "the request does not say who sends it";
    MalformedKey = "malformed_key", 400, "what identifies the sender is repeated or unreadable";
    CostTooHigh = "cost_too_high", 400, "the request costs more than the limit can ever allow";
    Denied = "denied", 403, "this caller is not allowed";
    Misconfigured = "misconfigured", 500, "the limit is set up wrongly, and the log says how";
}

impl Reason {
    /// All the reasons.
    pub const ALL: &[Self] = ALL;

    /// Returns the reason's name, such as `rate_exceeded`. This is the `reason` field in the JSON body of a refusal.
    pub fn as_str(self) -> &'static str {
        TABLE[self as usize].0
    }

    /// Returns the HTTP status of a refusal for this reason.
    #[inline]
    pub fn status(self) -> StatusCode {
        StatusCode::from_u16(TABLE[self as usize].1).unwrap_or(StatusCode::SERVICE_UNAVAILABLE)
    }

    pub(crate) fn detail(self) -> &'static str {
        TABLE[self as usize].2
    }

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
