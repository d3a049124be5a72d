//! Two ways around a shard's lock, for the two cases in which every thread wants the same key.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::base::clock::{Moment, Nanos};
use crate::base::sync::{AtomicU64, fence};
use crate::keyed::Fingerprint;
use crate::rate::algorithm::WholeBucket;
use crate::rate::plan::{Decision, PlanId};

/// The token bucket of a limiter without keys, in one atomic.
///
/// Its settings never change. Anything but a plain booking closes the lane under the shard's lock, works on the state
/// in the table, and reopens the lane if the quota is still the one that it was built for.
#[repr(align(64))]
pub(super) struct Lane {
    pub(super) bucket: WholeBucket,
    full_at: AtomicU64,
}

const CLOSED: u64 = Moment::NEVER.0;

impl Lane {
    pub(super) fn new(bucket: WholeBucket) -> Self {
        Self { bucket, full_at: AtomicU64::new(0) }
    }

    /// `None` if the decision must be made under the lock.
    #[inline(always)]
    pub(super) fn book(&self, now: Moment, cost: u64, max_wait: Nanos) -> Option<Decision> {
        let mut seen = self.full_at.load(Relaxed);
        loop {
            let (at, full_at) = self.bucket.book(Moment(seen), now, cost).filter(|(_, full_at)| full_at.0 != CLOSED)?;
            if at > now + max_wait {
                return Some(Decision::NotBefore(at));
            }
            match self.full_at.compare_exchange_weak(seen, full_at.0, Relaxed, Relaxed) {
                Ok(_) => return Some(Decision::Booked(at)),
                Err(changed) => seen = changed,
            }
        }
    }

    /// The lane's state, if it was open.
    pub(super) fn close(&self) -> Option<Moment> {
        Some(self.full_at.swap(CLOSED, Relaxed)).filter(|&full_at| full_at != CLOSED).map(Moment)
    }

    pub(super) fn open(&self, full_at: Moment) {
        self.full_at.store(full_at.0.min(CLOSED - 1), Relaxed);
    }
}

/// The key that a shard refused last, and until when. A flood from one key is then refused without a write.
///
/// This is a sequence lock. Writers hold the shard's lock.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct LastRefusal {
    /// Odd during a write.
    version: AtomicU64,
    who: [AtomicU64; 3],
    until: AtomicU64,
}

fn who(print: Fingerprint, plan: PlanId) -> [u64; 3] {
    let (low, high) = print.words();
    [low, high, plan.0 as u64]
}

impl LastRefusal {
    /// When a cost of 1 next fits, if this key is known to be refused at `now`.
    #[inline]
    pub(super) fn until(&self, print: Fingerprint, plan: PlanId, now: Moment) -> Option<Moment> {
        if !self.may_name(print) {
            return None;
        }
        let version = self.version.load(Acquire);
        let until = Moment(self.until.load(Relaxed));
        if until <= now || self.who.iter().zip(who(print, plan)).any(|(word, value)| word.load(Relaxed) != value) {
            return None;
        }
        fence(Acquire);
        (version.is_multiple_of(2) && self.version.load(Relaxed) == version).then_some(until)
    }

    #[inline]
    fn may_name(&self, print: Fingerprint) -> bool {
        self.who[0].load(Relaxed) == print.words().0
    }

    #[cold]
    pub(super) fn remember(&self, print: Fingerprint, plan: PlanId, until: Moment) {
        let version = self.version.load(Relaxed);
        self.version.store(version.wrapping_add(1), Relaxed);
        fence(Release);
        self.who.iter().zip(who(print, plan)).for_each(|(word, value)| word.store(value, Relaxed));
        self.until.store(until.0, Relaxed);
        self.version.store(version.wrapping_add(2), Release);
    }

    /// Called when a key's usage changes.
    #[inline]
    pub(super) fn forget(&self, print: Fingerprint) {
        if self.may_name(print) && self.until.load(Relaxed) != 0 {
            self.clear();
        }
    }

    #[inline]
    pub(super) fn clear(&self) {
        self.until.store(0, Relaxed);
    }
}
