//! What a limiter with a store reads from its own memory.

use std::sync::Arc;

use super::{Memory, Plan, PlanId};
use crate::key::Key;

impl Memory {
    /// The quotas that apply to a key, and the plan whose budget it draws on.
    pub(crate) fn plan_of(&self, key: &Key, plan: PlanId) -> (PlanId, Arc<Plan>) {
        let place = self.table.locate(key);
        self.table.visit(place, |ledger, _| ledger.plan_of(plan, place.print))
    }
}
