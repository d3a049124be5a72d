//! Stops retries to a server that keeps failing, whatever their budgets allow. The rule is that of gRPC's proposal A6.

use crate::base::clock::{Moment, Nanos};

/// Ten successes make up for one failure, so retries go on while under about a tenth of calls fail.
const FAILURE: u8 = 10;
const MAX_DEBT: u8 = 10 * FAILURE;
/// A client that calls rarely would otherwise take hours to make up for one outage.
const FORGET: Nanos = Nanos::from_millis(30_000);

#[derive(Default)]
pub(super) struct RetryThrottle {
    debt: u8,
    pub(super) forgotten_at: Moment,
}

impl RetryThrottle {
    pub(super) fn count_failure(&mut self, now: Moment) {
        (self.debt, self.forgotten_at) = ((self.debt_at(now) + FAILURE).min(MAX_DEBT), now + FORGET);
    }

    pub(super) fn count_success(&mut self) {
        self.debt = self.debt.saturating_sub(1);
    }

    pub(super) fn allows_retry(&self, now: Moment) -> bool {
        self.debt_at(now) <= MAX_DEBT / 2
    }

    fn debt_at(&self, now: Moment) -> u8 {
        if now < self.forgotten_at { self.debt } else { 0 }
    }
}
