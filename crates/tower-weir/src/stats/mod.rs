//! What a layer has done so far.

mod counters;
#[cfg(test)]
mod loom_tests;
mod meter;
mod refused_keys;
mod thread_number;

use std::time::Duration;

pub(crate) use counters::Counters;
pub(crate) use meter::{Event, Gauges, Level, Meter};
pub use refused_keys::RefusedKey;
pub(crate) use refused_keys::RefusedKeys;

use crate::request::priority::Priority;
use crate::request::rejection::Reason;

const REASONS: usize = Reason::ALL.len();

/// A snapshot of a layer's counters and current load.
///
/// Counters start at `build`, and continue across a `rebuild`. A field that does not apply to the layer stays 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Requests passed to the inner service.
    pub admitted: u64,
    /// Requests refused. [`Stats::refused_for`] breaks this down by reason.
    pub refused: u64,
    /// Requests that passed only because the layer was in shadow mode.
    pub would_refuse: u64,
    /// Requests that had to wait for this layer's decision.
    pub waited: u64,
    /// The total time that requests have waited for this layer's decision.
    pub wait_time: Duration,
    /// Requests waiting now.
    pub waiting: usize,
    /// Concurrency slots in use now.
    pub in_flight: usize,
    /// The current concurrency limit, if the layer has one.
    pub limit: Option<usize>,
    /// Keys tracked now.
    pub keys: usize,
    /// Requests with a new key that arrived while the layer was tracking `max_keys` keys, whether they were refused or
    /// let through.
    pub table_full: u64,
    /// Calls made to the limit's store.
    pub store_calls: u64,
    /// Store calls that failed or timed out.
    pub store_failures: u64,
    /// Whether the latest store call failed or timed out.
    pub store_is_failing: bool,
    /// Requests that were decided by `when_store_down`, because the store was failing.
    pub decided_without_store: u64,
    /// Responses that came from Degrade's fallback or its last-good cache.
    pub degraded: u64,
    /// Requests that got a copy of the response to an identical request, and so did not call the backend.
    pub merged: u64,
    /// The current size of Degrade's last-good cache, in bytes.
    pub cached_bytes: u64,
    /// Requests whose chain headers were ignored because the caller is not trusted.
    pub untrusted: u64,
    /// Requests or responses with a chain header that was ignored because it was malformed or too long.
    pub malformed: u64,
    pub(crate) refused_by_reason: [u64; REASONS],
    pub(crate) shed: [u64; Priority::LEVELS],
    pub(crate) would_shed: [u64; Priority::LEVELS],
}

impl Stats {
    /// Returns how many requests were refused for `reason`.
    pub fn refused_for(&self, reason: Reason) -> u64 {
        self.refused_by_reason[reason as usize]
    }

    /// Requests of this priority that a shedder refused.
    pub fn shed_at(&self, priority: Priority) -> u64 {
        self.shed[priority.rank()]
    }

    /// Requests of this priority that a shedder let through only because it was in shadow.
    pub fn would_shed_at(&self, priority: Priority) -> u64 {
        self.would_shed[priority.rank()]
    }
}
