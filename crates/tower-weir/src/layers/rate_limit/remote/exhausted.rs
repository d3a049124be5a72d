//! The store's recent refusals, so that a flood from one key need not reach it.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use quick_cache::sync::Cache;

use crate::base::atomic::Shared;
use crate::base::clock::{Moment, Nanos};
use crate::base::sync::AtomicU64;
use crate::rate::plan::{Ask, Plan, PlanId, QuotaStatus};
use crate::request::key::Key;

const MAX_KEYS: usize = 10_000;
const STRIPES: usize = 1024;

/// What the store said of one cost under one plan.
pub(super) struct Refused {
    pub(super) plan: Arc<Plan>,
    /// The plan that the request named. An override has the same quotas on all of them.
    pub(super) id: PlanId,
    pub(super) cost: u64,
    /// What [`Exhausted::version`] gave before the call.
    pub(super) version: u64,
    pub(super) sent: Moment,
    pub(super) heard: Moment,
    pub(super) wait: Nanos,
    pub(super) status: Vec<QuotaStatus>,
}

pub(super) struct Exhausted {
    /// Each with the time until which it holds.
    refusals: Cache<Key, (Arc<Refused>, Moment)>,
    /// Raised when this process changes a key's usage. Removing the entry would miss a refusal that is on its way.
    versions: Box<[AtomicU64]>,
    hasher: foldhash::fast::RandomState,
    pub(super) longest: Shared<Nanos>,
}

impl Exhausted {
    pub(super) fn new() -> Self {
        let versions = (0..STRIPES).map(|_| AtomicU64::new(0)).collect();
        Self { refusals: Cache::new(MAX_KEYS), versions, hasher: Default::default(), longest: Shared::default() }
    }

    fn stripe(&self, key: &Key) -> &AtomicU64 {
        &self.versions[self.hasher.hash_one(key) as usize % STRIPES]
    }

    pub(super) fn version(&self, key: &Key) -> u64 {
        self.stripe(key).load(SeqCst)
    }

    /// For a change that may have made room.
    pub(super) fn outdate(&self, key: &Key) {
        self.stripe(key).fetch_add(1, SeqCst);
    }

    /// For a booking, after which a refusal still holds but its figures do not.
    pub(super) fn forget(&self, key: &Key) {
        if self.refusals.contains_key(key) {
            self.refusals.remove(key);
        }
    }

    pub(super) fn remember(&self, key: Key, refused: Refused) {
        // Once any quota regains something, the headers would be wrong.
        let until = refused.sent + self.longest.get().min(refused.wait).min(refused.plan.holds_for(&refused.status));
        if until > refused.heard {
            self.refusals.insert(key, (Arc::new(refused), until));
        }
    }

    /// How long until the cost fits, and where the key stands, if the store is known to refuse it.
    pub(super) fn recall(
        &self,
        key: &Key,
        plan: &Arc<Plan>,
        ask: Ask,
        now: Moment,
    ) -> Option<(Nanos, Vec<QuotaStatus>)> {
        let (refused, until) = self.refusals.get(key)?;
        let is_same = Arc::ptr_eq(plan, &refused.plan) && ask.plan == refused.id && ask.cost == refused.cost;
        let holds =
            now < until.min(refused.sent + self.longest.get()) && now + ask.max_wait < refused.sent + refused.wait;
        (is_same && holds && refused.version == self.version(key)).then(|| {
            let age = (now - refused.heard).into();
            let aged = |status: &QuotaStatus| QuotaStatus { more_in: status.more_in.saturating_sub(age), ..*status };
            (refused.heard + refused.wait - now, refused.status.iter().map(aged).collect())
        })
    }
}
