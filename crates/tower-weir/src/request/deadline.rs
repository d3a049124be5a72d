//! When the caller stops waiting.

use std::time::Duration;

use tokio::time::Instant;

use crate::base::clock;

/// When the caller stops waiting for an answer.
///
/// Put one in a request's extensions, and the queues and the concurrency limit answer 504 rather than start work that
/// would end too late. They read gRPC's `grpc-timeout` header too; the earlier of the two counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Instant);

impl Deadline {
    /// A deadline at `instant`.
    pub fn at(instant: Instant) -> Self {
        Self(instant)
    }

    /// A deadline `timeout` from now.
    pub fn after(timeout: Duration) -> Self {
        Self(clock::after(Instant::now(), timeout.into()))
    }

    pub(crate) fn time_left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    /// When it falls.
    pub fn instant(self) -> Instant {
        self.0
    }
}
