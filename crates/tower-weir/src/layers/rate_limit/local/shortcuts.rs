//! What is kept outside the shards' locks, for the two cases in which every thread wants the same key. With the lock,
//! a limit without keys would cost twice as much, and a flood from one key would stall the others in its shard.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwapOption;

use super::plan_keys::Context;
use super::shard::Shard;
use crate::base::clock::Moment;
use crate::base::sync::AtomicU64;
use crate::keyed::{Fingerprint, KeyLocation};
use crate::rate::algorithm::WholeBucket;
use crate::rate::plan::{Ask, Decision, Plan, PlanId};
use crate::rate::rule::Usage;
use crate::request::quota::Quota;

/// The token bucket of a limiter without keys, in one atomic.
///
/// Its quota never changes. Anything but a booking closes it under the shard's lock, works on the state in the table,
/// and opens it again if the quota is still the one that it was built for.
#[repr(align(64))]
pub(super) struct AtomicGcra {
    full_at: AtomicU64,
    bucket: WholeBucket,
    pub(super) quota: Quota,
}

const CLOSED: u64 = Moment::NEVER.0;

impl AtomicGcra {
    pub(super) fn new(plan: &Plan) -> Option<Self> {
        Some(Self { full_at: AtomicU64::new(0), bucket: plan.whole()?, quota: *plan.quotas().first()? })
    }

    /// `None` if the decision must be made under the lock.
    #[inline(always)]
    pub(super) fn book(&self, ask: Ask, now: Moment) -> Option<Decision> {
        let mut seen = self.full_at.load(Relaxed);
        loop {
            let (at, full_at) = self.bucket.book(Moment(seen), now, ask.cost).filter(|its| its.1.0 != CLOSED)?;
            if at > now + ask.max_wait {
                return Some(Decision::NotBefore(at));
            }
            match self.full_at.compare_exchange_weak(seen, full_at.0, Relaxed, Relaxed) {
                Ok(_) => return Some(Decision::Booked(at)),
                Err(changed) => seen = changed,
            }
        }
    }

    /// Moves its state into the shard.
    #[cold]
    pub(super) fn close(&self, shard: &mut Shard, cx: Context<'_>) {
        let full_at = self.full_at.swap(CLOSED, Relaxed);
        // One that was never used must not turn into a key, which would take a real one's place.
        if let Some(keys) =
            shard.keys_of(Fingerprint::NONE, PlanId::DEFAULT).filter(|_| full_at != CLOSED && full_at != 0)
        {
            keys.put(Fingerprint::NONE, [Usage::Bucket(Moment(full_at).into())], cx);
        }
    }

    #[cold]
    pub(super) fn open(&self, shard: &mut Shard, cx: Context<'_>) {
        if let Some(keys) = shard.keys_of(Fingerprint::NONE, PlanId::DEFAULT)
            && keys.plan.quotas() == [self.quota]
            && keys.plan.lockout.is_none()
        {
            let spent = keys.take(cx.key_count.place(Fingerprint::NONE), cx);
            self.full_at.store(spent.map_or(0, |spent| keys.plan.idle_at(&spent).0.min(CLOSED - 1)), Relaxed);
        }
    }
}

/// That a cost of 1 does not fit before `until`.
pub(super) struct Refused {
    pub(super) budget: (Fingerprint, PlanId),
    pub(super) until: Moment,
    pub(super) quota: Option<Quota>,
}

/// The key that a shard refused last. A flood from it is then refused without a write. Writers hold the shard's lock.
#[derive(Default)]
pub(super) struct LastRefusal {
    /// The key's hash, which is all that other keys read.
    hash: AtomicU64,
    refused: ArcSwapOption<Refused>,
}

impl LastRefusal {
    #[inline]
    pub(super) fn may_name(&self, place: KeyLocation) -> bool {
        self.hash.load(Relaxed) == place.hash
    }

    pub(super) fn recall(
        &self,
        place: KeyLocation,
        plan: PlanId,
        now: Moment,
        quota: &mut Option<Quota>,
    ) -> Option<Moment> {
        let refused = self.may_name(place).then(|| self.refused.load())?;
        let refused = refused.as_ref().filter(|its| its.budget == (place.print, plan) && now < its.until)?;
        *quota = refused.quota;
        Some(refused.until)
    }

    /// Only a key's second refusal in a row is worth the allocation.
    pub(super) fn remember(&self, place: KeyLocation, refused: Refused) {
        if self.may_name(place) {
            return self.refused.store(Some(Arc::new(refused)));
        }
        self.forget();
        self.hash.store(place.hash, Relaxed);
    }

    #[inline(never)]
    pub(super) fn forget(&self) {
        self.hash.store(0, Relaxed);
        if self.refused.load().is_some() {
            self.refused.store(None);
        }
    }
}
