//! Holds a key to the quotas that its request brings.

use std::sync::Arc;

use super::engine::Engine;
use super::local::QuotaHold;
use crate::base::atomic::Shared;
use crate::keyed::Full;
use crate::rate::plan::{Plan, PlanId};
use crate::request::key::Key;
use crate::request::protocol::{HeadFn, Protocol};
use crate::request::quota::Quota;

/// The builder's `quotas_fn`.
pub(super) struct Carrier<P: Protocol> {
    pub(super) quotas: HeadFn<P, Option<Vec<Quota>>>,
    pub(super) logged_problem: Shared<bool>,
}

impl<P: Protocol> Carrier<P> {
    /// Gives `None` if the key is left to its plan.
    pub(super) fn carry(&self, engine: &Engine, head: &P::Head<'_>, key: &Key) -> Result<Option<QuotaHold>, Full> {
        let (Engine { memory, lockout, .. }, now) = (engine, engine.clock.now());
        // A range is an override, and the key of all who lack one is no customer's.
        let is_free = !key.is_none() && engine.ranges.plan_of(key).is_none();
        if let Some(quotas) = is_free.then(|| (self.quotas)(head)).flatten() {
            let is_current = |plan: &Plan| {
                // A rebuild may have brought another lockout, or another store.
                let is_storable = || engine.remote.iter().all(|remote| remote.check(plan).is_ok());
                plan.quotas() == quotas && (plan.lockout == *lockout || quotas.is_empty()) && is_storable()
            };
            if let Some(hold) = memory.hold_carried(key, now, is_current) {
                return Ok(Some(hold));
            }
            match Plan::new(quotas).and_then(|plan| engine.storable(plan)) {
                Ok(plan) => {
                    return match memory.carry(key, &Arc::new(plan).locking(*lockout), now) {
                        // An override needs no room in the table, and comes first anyway.
                        Err(Full) if memory.plans_of(key, PlanId::DEFAULT).1.is_some() => Ok(None),
                        hold => hold.map(Some),
                    };
                }
                Err(problem) if self.logged_problem.change(false, true) => {
                    tracing::error!(target: "tower_weir::rate_limit", layer = engine.name.as_str(), problem, "quotas_fn gave quotas that cannot be used, so the request's plan applies");
                }
                Err(_) => {}
            }
        }
        memory.stop_carrying(key, now);
        Ok(None)
    }
}
