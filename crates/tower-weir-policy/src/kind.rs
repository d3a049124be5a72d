//! The kinds of layer that a file can hold.

pub(crate) const RATE_LIMIT: &str = "rate_limit";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Degrade,
    RateLimit,
    PriorityShed,
    CircuitBreaker,
    LeakyQueue,
    ConcurrencyLimit,
}

impl Kind {
    /// Outermost first.
    pub(crate) const ALL: [Self; 6] = [
        Self::Degrade,
        Self::RateLimit,
        Self::PriorityShed,
        Self::CircuitBreaker,
        Self::LeakyQueue,
        Self::ConcurrencyLimit,
    ];

    /// The name of its table, which is also what `AnyLayer::kind` gives.
    pub(crate) const fn table(self) -> &'static str {
        match self {
            Self::Degrade => "degrade",
            Self::RateLimit => RATE_LIMIT,
            Self::PriorityShed => "priority_shed",
            Self::CircuitBreaker => "circuit_breaker",
            Self::LeakyQueue => "leaky_queue",
            Self::ConcurrencyLimit => "concurrency_limit",
        }
    }

    /// The others act on one.
    pub(crate) fn gives_pressure(self) -> bool {
        !matches!(self, Self::Degrade | Self::PriorityShed)
    }
}
