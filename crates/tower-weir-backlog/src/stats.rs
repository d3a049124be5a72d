//! What a backlog counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::store::Usage;

/// A snapshot of what the store holds now, and of what this instance has done since it was built.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Jobs waiting to be replayed.
    pub waiting: u64,
    /// Dead letters.
    pub dead: u64,
    /// The total size of the JSON of waiting jobs and dead letters, in bytes.
    pub bytes: u64,
    /// Jobs that ran at once and succeeded.
    pub ran: u64,
    /// Jobs that were stored for later.
    pub stored: u64,
    /// Jobs that were not accepted.
    pub refused: u64,
    /// Stored jobs that were replayed successfully.
    pub replayed: u64,
    /// Attempts that failed, whether the job ran at once or was replayed.
    pub failed_attempts: u64,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add_one(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) ran: Counter,
    pub(crate) stored: Counter,
    pub(crate) refused: Counter,
    pub(crate) replayed: Counter,
    pub(crate) failed_attempts: Counter,
}

impl Counters {
    pub(crate) fn beside(&self, usage: Usage) -> Stats {
        Stats {
            waiting: usage.waiting,
            dead: usage.dead,
            bytes: usage.bytes,
            ran: self.ran.get(),
            stored: self.stored.get(),
            refused: self.refused.get(),
            replayed: self.replayed.get(),
            failed_attempts: self.failed_attempts.get(),
        }
    }
}
