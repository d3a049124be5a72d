//! Guaranteed shares: every request that is served earns each guaranteed priority a part of one.

use std::sync::atomic::Ordering::Relaxed;

use crate::base::atomic::Shared;
use crate::base::sync::AtomicU64;
use crate::request::priority::Priority;

/// The credit for one request.
const WHOLE: u64 = 1 << 20;
/// Credit cannot be hoarded for a burst of more than this many.
const MOST_SAVED: u64 = 8 * WHOLE;

#[derive(Default)]
pub(super) struct Shares {
    earnings: [Shared<usize>; Priority::LEVELS],
    credits: [AtomicU64; Priority::LEVELS],
}

impl Shares {
    /// A priority keeps its credit for as long as it has a share.
    pub(super) fn set(&self, shares: [f64; Priority::LEVELS]) {
        for ((earning, credit), share) in self.earnings.iter().zip(&self.credits).zip(shares) {
            earning.set((share * WHOLE as f64).ceil() as usize);
            if share == 0.0 {
                credit.store(0, Relaxed);
            }
        }
    }

    pub(super) fn earn(&self) {
        let earnings = self.earnings.iter().map(|earning| earning.get() as u64);
        for (credit, earning) in self.credits.iter().zip(earnings).filter(|(_, earning)| *earning > 0) {
            credit.update(Relaxed, Relaxed, |credit| MOST_SAVED.min(credit + earning));
        }
    }

    pub(super) fn try_spend(&self, priority: Priority) -> bool {
        self.credits[priority.rank()].try_update(Relaxed, Relaxed, |credit| credit.checked_sub(WHOLE)).is_ok()
    }
}
