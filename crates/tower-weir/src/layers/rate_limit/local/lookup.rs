//! What a limiter with a store reads from its own memory.

use std::sync::Arc;

use super::Memory;
use crate::base::atomic::Shared;
use crate::base::clock::Moment;
use crate::rate::plan::{Plan, PlanId};
use crate::request::key::Key;

/// The share of an unkeyed budget that was spent at the store's latest answer, and until when that is worth telling.
#[derive(Default)]
pub(crate) struct SpentInStore(Shared<f64>, Shared<Moment>);

impl SpentInStore {
    pub(crate) fn note(&self, share: f64, until: Moment) {
        self.0.set(share);
        self.1.set(until);
    }

    pub(crate) fn share(&self, now: Moment) -> f64 {
        if now < self.1.get() { self.0.get() } else { 0.0 }
    }
}

impl Memory {
    /// A plan's quotas, and those that the key has of its own.
    pub(crate) fn plans_of(&self, key: &Key, plan: PlanId) -> (Arc<Plan>, Option<Arc<Plan>>) {
        let place = self.table.locate(key);
        self.table.visit(place, |ledger, _| ledger.plans_of(plan, place.print))
    }
}
