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
pub(crate) use refused_keys::RefusedKeys;

use crate::request::rejection::Reason;

const REASONS: usize = Reason::ALL.len();

/// A layer's counts since its `build`, through any `rebuild`, and its present load. What does not apply stays 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Requests handed to the inner service.
    pub admitted: u64,
    /// Requests refused. [`Stats::refused_for`] tells why.
    pub refused: u64,
    /// Requests that passed only because the layer was in shadow.
    pub would_refuse: u64,
    /// Requests that had to wait for their answer from this layer.
    pub waited: u64,
    /// The sum of those waits.
    pub wait_time: Duration,
    /// Requests waiting now.
    pub waiting: usize,
    /// Concurrency slots in use now.
    pub in_flight: usize,
    /// The concurrency limit now.
    pub limit: Option<usize>,
    /// Keys tracked now.
    pub keys: usize,
    /// Requests whose key found the table full, whether they were then refused or let through.
    pub table_full: u64,
    /// Calls made to a limit's store.
    pub store_calls: u64,
    /// Those of them that failed or were not answered in time.
    pub store_failures: u64,
    /// Whether the latest of them did.
    pub store_is_failing: bool,
    /// Requests that were decided by `when_store_down`.
    pub decided_without_store: u64,
    /// Replies that came from the fallback or the last-good cache.
    pub degraded: u64,
    /// Requests that were answered with the reply to an identical one, and so made no call.
    pub merged: u64,
    /// The size of the last-good cache now.
    pub cached_bytes: u64,
    /// Requests whose context was dropped because the caller is not trusted.
    pub untrusted: u64,
    /// Requests or replies with a chain header that was malformed or too long, and so was ignored.
    pub malformed: u64,
    pub(crate) refused_by_reason: [u64; REASONS],
}

impl Stats {
    /// Requests refused for `reason`.
    pub fn refused_for(&self, reason: Reason) -> u64 {
        self.refused_by_reason[reason as usize]
    }
}
