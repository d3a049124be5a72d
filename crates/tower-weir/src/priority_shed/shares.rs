//! Guaranteed shares: every request that is served earns each guaranteed priority a part of one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::priority::Priority;

/// The credit for one request.
const WHOLE: u64 = 1 << 20;
/// Credit cannot be hoarded for a burst of more than this many.
const MOST_SAVED: u64 = 8 * WHOLE;

pub(super) struct Shares {
    earnings: [u64; Priority::LEVELS],
    credits: [AtomicU64; Priority::LEVELS],
}

impl Shares {
    pub(super) fn new(shares: [f64; Priority::LEVELS]) -> Self {
        Self { earnings: shares.map(|share| (share * WHOLE as f64).ceil() as u64), credits: Default::default() }
    }

    pub(super) fn earn(&self) {
        for (credit, earning) in self.credits.iter().zip(self.earnings).filter(|(_, earning)| *earning > 0) {
            credit.update(Relaxed, Relaxed, |credit| MOST_SAVED.min(credit + earning));
        }
    }

    pub(super) fn try_spend(&self, priority: Priority) -> bool {
        self.credits[priority.rank()].try_update(Relaxed, Relaxed, |credit| credit.checked_sub(WHOLE)).is_ok()
    }
}
