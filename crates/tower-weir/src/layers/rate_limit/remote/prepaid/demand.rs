//! How large a key's next batch should be.

use crate::base::clock::{Moment, Nanos};
use crate::rate::plan::QuotaStatus;

/// A batch is what the key asks for in this time, so that it is usually gone well before it lapses.
const INTERVAL: Nanos = Nanos::from_millis(500);
/// A key with fewer requests in an interval is cold.
const BUSY: u64 = 8;
/// A batch takes at most one such part of what remains, and leaves the rest to other processes.
const PARTS: u64 = 16;

#[derive(Clone, Copy, Default)]
struct Asked {
    requests: u64,
    cost: u64,
}

#[derive(Default)]
pub(super) struct Demand {
    interval_ends: Moment,
    current: Asked,
    previous: Asked,
    /// Of the tightest quota, as the store last told it.
    remaining: u64,
}

impl Demand {
    /// Counts a request, and gives the size of the batch to buy for it if it needs one.
    pub(super) fn batch_for(&mut self, cost: u64, now: Moment) -> u64 {
        if now >= self.interval_ends {
            let ended = std::mem::take(&mut self.current);
            self.previous = if now < self.interval_ends + INTERVAL { ended } else { Asked::default() };
            self.interval_ends = now + INTERVAL;
        }
        let busy = [self.current, self.previous].into_iter().filter(|asked| asked.requests >= BUSY);
        let recent = busy.map(|asked| asked.cost).max().unwrap_or(0);
        self.current = Asked { requests: self.current.requests + 1, cost: self.current.cost.saturating_add(cost) };
        recent.min(self.remaining / PARTS)
    }

    /// An empty status, as when the store fails, stops batches until the next answer.
    pub(super) fn heard(&mut self, status: &[QuotaStatus]) {
        self.remaining = status.iter().map(|its| its.remaining).min().unwrap_or(0);
    }
}
