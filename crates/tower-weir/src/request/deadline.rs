//! When the caller stops waiting.

use std::time::Duration;

use tokio::time::Instant;

use crate::base::clock;

/// The time at which the caller stops waiting for a response.
///
/// Put one in a request's extensions. The leaky queue and the concurrency limit then answer 504 instead of starting
/// work that would finish too late. They also read gRPC's `grpc-timeout` header. If a request has both, the earlier one
/// applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Instant);

impl Deadline {
    /// Creates a deadline at `instant`.
    pub fn at(instant: Instant) -> Self {
        Self(instant)
    }

    /// Creates a deadline `timeout` from now.
    pub fn after(timeout: Duration) -> Self {
        Self(clock::after(Instant::now(), timeout.into()))
    }

    pub(crate) fn time_left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    /// Returns the instant at which the deadline passes.
    pub fn instant(self) -> Instant {
        self.0
    }
}
