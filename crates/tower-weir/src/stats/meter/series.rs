//! What the layers report.

/// Something that is counted, other than a refusal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    Admitted,
    WouldRefuse,
    Degraded,
    StoreCall,
    StoreError,
    DecidedWithoutStore,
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
