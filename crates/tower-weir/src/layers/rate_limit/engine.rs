//! What the layer and the limiter share: one builder's settings, over a memory that outlasts them.

use std::sync::Arc;

use super::local::{Details, Local, NamedPlan, name_of};
use super::ranges::Ranges;
use super::remote::{Decided, Remote};
use crate::base::clock::{Clock, Moment};
use crate::base::name::Name;
use crate::rate::algorithm::Lockout;
use crate::rate::plan::{Ask, Decision, Plan, PlanId, QuotaStatus};
use crate::request::key::{Key, Shape};
use crate::request::protocol::Refusal;
use crate::request::rejection::{Budget, Reason, Rejection};
use crate::stats::Stats;
use crate::store::WhenStoreDown;

/// What happens to a request with a new key when the limit already tracks `max_keys` keys, and none can be forgotten
/// yet.
///
/// Whichever you choose, the request is counted in [`Stats::table_full`](crate::Stats::table_full).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// The request is refused with a 503. This is the default.
    #[default]
    Refuse,
    /// The request passes, and is not counted against the limit.
    Allow,
}

pub(super) struct Engine {
    pub(super) clock: Clock,
    pub(super) memory: Arc<Local>,
    pub(super) remote: Option<Arc<Remote>>,
    pub(super) shape: Shape,
    pub(super) ranges: Ranges,
    pub(super) name: Name,
    pub(super) plans: Vec<NamedPlan>,
    pub(super) when_full: WhenFull,
    pub(super) lockout: Option<Lockout>,
}

impl Engine {
    pub(super) fn plan_id(&self, name: &str) -> Option<PlanId> {
        self.plans.iter().find(|plan| plan.name.as_str() == name).map(|plan| plan.id)
    }

    /// The plan, if the store can keep it. The error is the rest of a sentence.
    pub(super) fn storable(&self, plan: Plan) -> Result<Plan, String> {
        self.remote.iter().try_for_each(|remote| remote.check(&plan)).map(|()| plan)
    }

    /// Adds the counts of the key table and the store.
    pub(super) fn report(&self, stats: Stats) -> Stats {
        let (keys, table_full) = self.memory.table.counts();
        self.remote.iter().fold(Stats { keys, table_full, ..stats }, |stats, remote| remote.report(stats))
    }

    /// Books in memory.
    pub(super) fn book(&self, key: &Key, ask: Ask) -> Decided {
        let now = self.clock.now();
        match self.memory.admit(key, ask, now) {
            Some(at) => Decided { decision: Decision::Booked(at), details: Details::default(), receipt: None, now },
            None => self.decide(key, ask, now, false),
        }
    }

    #[inline]
    pub(super) fn decide(&self, key: &Key, ask: Ask, now: Moment, wants_status: bool) -> Decided {
        let mut details = Details { status: wants_status.then(Vec::new), quota: None };
        Decided { decision: self.memory.decide(key, ask, now, &mut details), details, receipt: None, now }
    }

    /// Spends `amount` whether it fits or not, and does not wait for a store.
    pub(super) fn charge(&self, key: &Key, plan: PlanId, amount: u64) {
        match &self.remote {
            Some(remote) => remote.charge_soon(key, plan, amount),
            None => self.memory.charge(self.memory.table.locate(key), plan, self.clock.now(), amount),
        }
    }

    /// Where a key stands with whichever limit is deciding. `None` if the store is down and no local limit stands in.
    pub(super) async fn status(&self, key: &Key, plan: PlanId) -> Option<Vec<QuotaStatus>> {
        if let Some(remote) = &self.remote {
            let status = remote.status(key, plan).await.ok();
            if status.is_some() || remote.when_down != WhenStoreDown::LimitLocally {
                return status;
            }
        }
        Some(self.memory.status(key, plan, self.clock.now()))
    }

    pub(super) fn check(&self, key: &Key, plan: PlanId, decided: &Decided) -> Result<(), Rejection> {
        self.refusal(key, plan, decided).map_or(Ok(()), |mut refusal| Err(refusal.take_rejection(self.name)))
    }

    /// `None` if the request passes.
    #[inline]
    pub(super) fn refusal(&self, key: &Key, plan: PlanId, decided: &Decided) -> Option<Refusal> {
        let now = decided.now;
        let (reason, retry_after) = match decided.decision {
            Decision::Booked(_) | Decision::Unrecorded => return None,
            Decision::TableFull if self.when_full == WhenFull::Allow => return None,
            Decision::TableFull => (Reason::TooManyKeys, self.memory.table.room_in(now)),
            Decision::NotBefore(at) => (Reason::RateExceeded, Some(at - now)),
            Decision::NeverFits => (Reason::CostTooHigh, None),
            Decision::Denied => (Reason::Denied, None),
            Decision::StoreDown => (Reason::StoreDown, None),
        };
        let budget = Budget { key: *key, plan: name_of(&self.plans, plan), quota: decided.details.quota };
        Some(Refusal { retry_after, details: Some(Box::new(budget.into())), ..reason.into() })
    }
}
