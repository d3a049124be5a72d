//! Counts what became of the requests of one measured span.

use std::time::Duration;

use super::scenario::Conditions;

#[derive(Clone, Copy)]
pub(super) struct Sent {
    pub(super) work: Duration,
    pub(super) is_favoured: bool,
}

#[derive(Debug, Default)]
pub(super) struct Tally {
    sent: u64,
    favoured_sent: u64,
    favoured_served: u64,
    work_served: Duration,
    /// Of the requests that were served in time.
    latencies: Vec<Duration>,
}

/// What one measured span showed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Figures {
    /// The work that was answered in time, over what the backend could do then.
    pub(super) goodput: f64,
    pub(super) unserved: f64,
    pub(super) favoured_success: f64,
    /// In service times. Infinite if nothing was served.
    pub(super) p99: f64,
}

impl Figures {
    pub(super) fn worst(self, other: Self) -> Self {
        Self {
            goodput: self.goodput.min(other.goodput),
            unserved: self.unserved.max(other.unserved),
            favoured_success: self.favoured_success.min(other.favoured_success),
            p99: self.p99.max(other.p99),
        }
    }
}

impl Tally {
    pub(super) fn count_sent(&mut self, sent: Sent) {
        self.sent += 1;
        self.favoured_sent += u64::from(sent.is_favoured);
    }

    pub(super) fn count_served(&mut self, sent: Sent, latency: Duration) {
        self.latencies.push(latency);
        self.work_served += sent.work;
        self.favoured_served += u64::from(sent.is_favoured);
    }

    pub(super) fn figures(mut self, length: Duration, conditions: Conditions) -> Figures {
        self.latencies.sort_unstable();
        let served = self.latencies.len();
        let p99 = self.latencies.get(served * 99 / 100);
        Figures {
            goodput: self.work_served.div_duration_f64(length) / conditions.workers as f64,
            unserved: 1.0 - served as f64 / self.sent as f64,
            favoured_success: self.favoured_served as f64 / self.favoured_sent as f64,
            p99: p99.map_or(f64::INFINITY, |p99| p99.div_duration_f64(conditions.service_time)),
        }
    }
}
