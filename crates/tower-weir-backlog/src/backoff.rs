//! How long to pause after a failure. No I/O and no clock.
//!
//! A pause spares a sick backend, but behind a poisoned job it only holds up the good ones. So while poisoned jobs are
//! about, each success pays for a few failures without a pause. In an outage nothing succeeds, and the credit runs out.

use std::time::Duration;

/// Poisoned jobs are taken to be about for this many successes after one was seen.
const POISON_MEMORY: u32 = 1000;
const CREDIT_FOR_A_SUCCESS: u32 = 8;
const MAX_CREDIT: u32 = 32;

pub(crate) struct Backoff {
    first: Duration,
    max: Duration,
    next: Duration,
    poison_memory: u32,
    credit: u32,
}

impl Backoff {
    pub(crate) fn new(first: Duration, max: Duration) -> Self {
        Self { first, max, next: first, poison_memory: 0, credit: 0 }
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::new(self.first, self.max);
    }

    pub(crate) fn saw_poison(&mut self) {
        self.poison_memory = POISON_MEMORY;
    }

    pub(crate) fn saw_success(&mut self) {
        self.poison_memory = self.poison_memory.saturating_sub(1);
        self.credit = if self.poison_memory > 0 { MAX_CREDIT.min(self.credit + CREDIT_FOR_A_SUCCESS) } else { 0 };
        self.next = self.first;
    }

    /// Whether a failure of unknown cause goes without a pause.
    pub(crate) fn spend_credit(&mut self) -> bool {
        let has_credit = self.credit > 0;
        self.credit -= u32::from(has_credit);
        has_credit
    }

    pub(crate) fn pause(&mut self) -> Duration {
        let doubled = (self.next * 2).min(self.max);
        std::mem::replace(&mut self.next, doubled)
    }
}
