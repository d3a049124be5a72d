//! What the layers report.

use crate::request::rejection::Reason;

/// Something that is counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    Admitted,
    WouldRefuse,
    Degraded,
    StoreCall,
    StoreError,
    DecidedWithoutStore,
    Untrusted,
    Malformed,
    Merged,
    Refused(Reason),
}

impl Event {
    pub(crate) const COUNT: usize = 9 + Reason::ALL.len();

    /// Its place in an array of counters.
    #[inline]
    pub(crate) fn index(self) -> usize {
        match self {
            Self::Admitted => 0,
            Self::WouldRefuse => 1,
            Self::Degraded => 2,
            Self::StoreCall => 3,
            Self::StoreError => 4,
            Self::DecidedWithoutStore => 5,
            Self::Untrusted => 6,
            Self::Malformed => 7,
            Self::Merged => 8,
            Self::Refused(reason) => 9 + reason as usize,
        }
    }
}

/// Something that goes up and down.
#[derive(Clone, Copy)]
pub(crate) enum Level {
    Waiting,
    InFlight,
    Limit,
    Closed,
    Open,
    HalfOpen,
    ForcedOpen,
    ForcedClosed,
}
