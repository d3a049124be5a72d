//! The settings that concern a store.

use std::sync::Arc;
use std::time::Duration;

use crate::layers::rate_limit::shared::{Follower, PlanCheck};
use crate::rate::plan::Plan;
use crate::request::quota::{Algorithm, Quota};
use crate::store::{Store, WhenStoreDown};

pub(crate) struct StoreSettings {
    pub(crate) store: Option<Arc<dyn Store>>,
    /// Set once the limiter starts.
    pub(crate) follower: Option<Arc<Follower>>,
    pub(crate) timeout: Duration,
    pub(crate) when_down: WhenStoreDown,
    pub(crate) remember_refusals: Duration,
    pub(crate) prepay: Option<u64>,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            store: None,
            follower: None,
            timeout: Duration::from_millis(250),
            when_down: WhenStoreDown::default(),
            remember_refusals: Duration::from_secs(1),
            prepay: None,
        }
    }
}

impl StoreSettings {
    /// `None` without a store.
    pub(crate) fn plan_check(&self) -> Option<PlanCheck> {
        let (store, prepays) = (self.store.clone()?, self.prepay.is_some());
        Some(Box::new(move |plan| check(&*store, prepays, plan)))
    }

    /// The plan, unless there is a store that cannot keep it. The error is the rest of a sentence.
    pub(crate) fn storable(&self, plan: Plan) -> Result<Plan, String> {
        self.store.iter().try_for_each(|store| check(&**store, self.prepay.is_some(), &plan)).map(|()| plan)
    }
}

pub(super) fn check(store: &dyn Store, prepays: bool, plan: &Plan) -> Result<(), String> {
    plan.quotas().iter().try_for_each(|quota| {
        let prepayable = if prepays { can_prepay(quota).map_err(String::from) } else { Ok(()) };
        store
            .check(quota)
            .and(prepayable)
            .map_err(|problem| format!("({} in {:?}) {problem}", quota.count(), quota.period()))
    })
}

/// Whether a quota can be prepaid. The error is the rest of a sentence.
pub(super) fn can_prepay(quota: &Quota) -> Result<(), &'static str> {
    match quota.algorithm() {
        Algorithm::Smooth { .. } | Algorithm::WarmingUp { .. } => {
            Err("spaces requests evenly, which prepay would undo; use a token bucket, or leave out prepay")
        }
        _ => Ok(()),
    }
}
