//! The kinds of layer that a file can hold.

pub(crate) const RATE_LIMIT: &str = "rate_limit";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Inbound,
    Degrade,
    WaitingRoom,
    RateLimit,
    PriorityShed,
    CircuitBreaker,
    LeakyQueue,
    ConcurrencyLimit,
    Outbound,
}

impl Kind {
    /// Outermost first.
    pub(crate) const ALL: [Self; 9] = [
        Self::Inbound,
        Self::Degrade,
        Self::WaitingRoom,
        Self::RateLimit,
        Self::PriorityShed,
        Self::CircuitBreaker,
        Self::LeakyQueue,
        Self::ConcurrencyLimit,
        Self::Outbound,
    ];

    /// The name of its table.
    pub(crate) const fn table(self) -> &'static str {
        match self {
            Self::Inbound => "inbound",
            Self::Degrade => "degrade",
            Self::WaitingRoom => "waiting_room",
            Self::RateLimit => RATE_LIMIT,
            Self::PriorityShed => "priority_shed",
            Self::CircuitBreaker => "circuit_breaker",
            Self::LeakyQueue => "leaky_queue",
            Self::ConcurrencyLimit => "concurrency_limit",
            Self::Outbound => "outbound",
        }
    }

    /// The others act on one, or have nothing to do with any.
    pub(crate) fn gives_pressure(self) -> bool {
        !matches!(self, Self::Inbound | Self::Degrade | Self::WaitingRoom | Self::PriorityShed)
    }
}
