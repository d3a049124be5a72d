//! The limiter's operations on a store, and what takes their place when it fails.

use std::sync::Arc;

use super::budgets::Budgets;
use super::client::{Budget, Down, Remote};
use super::exhausted::Refused;
use super::receipt::Receipt;
use crate::base::clock::{Moment, Nanos};
use crate::layers::rate_limit::local::Details;
use crate::rate::plan::{Ask, Decision, Plan, PlanId, QuotaStatus};
use crate::request::key::Key;
use crate::store::{Operation, Outcome, Stamp, Standing, WhenStoreDown};

/// A decision, of a store or of this process.
pub(crate) struct Decided {
    pub(crate) decision: Decision,
    pub(crate) details: Details,
    /// Only for a booking in a store.
    pub(crate) receipt: Option<Box<Receipt>>,
    pub(crate) now: Moment,
}

impl Decided {
    /// `status` is empty if it is not known.
    fn new(decision: Decision, plan: &Plan, cost: u64, status: Vec<QuotaStatus>, now: Moment) -> Self {
        let is_over = matches!(decision, Decision::NotBefore(_) | Decision::NeverFits);
        let quota = if is_over { plan.refusing_quota(cost, &status) } else { None };
        Self { decision, details: Details { status: Some(status), quota }, receipt: None, now }
    }
}

fn status_of(plan: &Plan, standings: &[Standing]) -> Vec<QuotaStatus> {
    let standings = plan.quotas().iter().zip(standings);
    let status = |(&quota, &Standing { remaining, more_in, is_locked_out })| QuotaStatus {
        quota,
        remaining,
        more_in,
        is_locked_out,
    };
    standings.map(status).collect()
}

impl Remote {
    /// `tells_quota` asks for the key's status even where that takes a call of its own.
    pub(crate) async fn book(self: &Arc<Self>, key: &Key, mut ask: Ask, tells_quota: bool) -> Decided {
        if let Some(follower) = self.follower.as_ref().filter(|follower| !follower.is_ready()) {
            Box::pin(follower.get_ready(self.timeout.into())).await;
            ask.plan = follower.ranges.plan_of(key).unwrap_or(ask.plan);
        }
        let (budgets, now) = (self.budgets(key, ask.plan), self.clock.now());
        let plan = &budgets.first.plan;
        let (decision, status) = if let Some(decision) = plan.bars(ask.cost, now) {
            (decision, if tells_quota { self.look(&budgets).await.unwrap_or_default() } else { Vec::new() })
        } else if plan.quotas().is_empty() {
            (Decision::Unrecorded, Vec::new())
        } else if let Some((wait, status)) = self.exhausted.recall(key, plan, ask, now) {
            (Decision::NotBefore(now + wait), status)
        } else {
            let decided = match &self.prepaid {
                // Boxed, so that the future of a limit without batches stays small.
                Some(prepaid) => Box::pin(self.book_prepaid(prepaid, &budgets, ask, now)).await,
                None => self.book_in_store(&budgets, ask, now).await,
            };
            return decided.unwrap_or_else(|Down| self.book_alone(key, ask));
        };
        Decided::new(decision, plan, ask.cost, status, now)
    }

    pub(super) async fn book_in_store(&self, budgets: &Budgets, ask: Ask, sent: Moment) -> Result<Decided, Down> {
        let (Ask { cost, max_wait, waits, .. }, &Budget { key, id, ref plan }) = (ask, &budgets.first);
        let version = self.exhausted.version(&key);
        let lock_beyond = plan.lockout.map_or(max_wait, |its| its.tolerance(max_wait, waits)).into();
        let book = Operation::Book { cost, max_wait: max_wait.into(), waits, lock_beyond };
        let (answer, also_at) = budgets.book(self, book, cost).await?;
        let (status, now) = (status_of(plan, &answer.standings), self.clock.now());
        if key.is_none() && ask.plan == PlanId::DEFAULT {
            let lasts = status.iter().map(|status| status.more_in.into()).fold(Nanos::SECOND, Nanos::max);
            self.memory.note_spent_in_store(plan.share_spent_with(status.iter().map(|its| its.remaining)), now + lasts);
        }
        // A wait counts from the answer's arrival, so nobody goes early.
        let (decision, receipt) = match answer.outcome {
            Outcome::Booked { at, wait } => {
                self.exhausted.forget(&key);
                let second = budgets.second.as_ref().map(|its| its.id).zip(also_at);
                (Decision::Booked(now + wait.into()), Some(Box::new(Receipt { key, first: (id, at), second })))
            }
            Outcome::Refused { wait } => {
                let (plan, id, wait, status) = (plan.clone(), ask.plan, wait.into(), status.clone());
                self.exhausted.remember(key, Refused { plan, id, cost, version, sent, heard: now, wait, status });
                (Decision::NotBefore(now + wait), None)
            }
            Outcome::Done => return Err(Down),
        };
        Ok(Decided { receipt, ..Decided::new(decision, plan, cost, status, now) })
    }

    fn book_alone(&self, key: &Key, ask: Ask) -> Decided {
        self.note_decided_without();
        let (now, mut details) = (self.clock.now(), Details { status: Some(Vec::new()), quota: None });
        let decision = match self.when_down {
            WhenStoreDown::LimitLocally => self.memory.decide(key, ask, now, &mut details),
            WhenStoreDown::Allow => Decision::Unrecorded,
            WhenStoreDown::Refuse => Decision::StoreDown,
        };
        Decided { decision, details, receipt: None, now }
    }

    pub(crate) async fn status(&self, key: &Key, plan: PlanId) -> Result<Vec<QuotaStatus>, Down> {
        self.look(&self.budgets(key, plan)).await
    }

    async fn look(&self, budgets: &Budgets) -> Result<Vec<QuotaStatus>, Down> {
        if budgets.first.plan.quotas().is_empty() {
            return Ok(Vec::new());
        }
        Ok(status_of(&budgets.first.plan, &budgets.look(self).await?))
    }

    pub(crate) async fn charge(&self, key: &Key, plan: PlanId, amount: u64) -> Result<(), Down> {
        let Budgets { first, second } = self.budgets(key, plan);
        self.charge_first(&first, plan, amount).await?;
        let Some(second) = second else { return Ok(()) };
        self.change(&second, Operation::Charge { amount }).await
    }

    /// A charge that fails in the first of a request's budgets goes to the local limit.
    async fn charge_first(&self, budget: &Budget, plan: PlanId, amount: u64) -> Result<(), Down> {
        self.change(budget, Operation::Charge { amount }).await.inspect_err(|Down| {
            if self.when_down == WhenStoreDown::LimitLocally {
                self.memory.charge(self.memory.table.locate(&budget.key), plan, self.clock.now(), amount);
            }
        })
    }

    pub(crate) async fn reset(&self, key: Key) -> Result<(), Down> {
        for plan in &self.plans {
            self.change(&self.budget_on(key, plan.id), Operation::Reset).await?;
        }
        Ok(())
    }

    /// Charges, refunds, cancels or resets.
    async fn change(&self, budget: &Budget, operation: Operation) -> Result<(), Down> {
        if budget.plan.quotas().is_empty() {
            return Ok(());
        }
        if let (Some(prepaid), Operation::Reset) = (&self.prepaid, operation) {
            prepaid.discard(budget.key, budget.id);
        }
        self.exhausted.outdate(&budget.key);
        let answer = self.call(budget, operation).await;
        self.exhausted.outdate(&budget.key);
        answer.map(drop)
    }
}

/// These do not wait for the store.
impl Remote {
    pub(crate) fn charge_soon(self: &Arc<Self>, key: &Key, plan: PlanId, amount: u64) {
        let (Budgets { first, second }, remote) = (self.budgets(key, plan), self.clone());
        self.detach(async move { _ = remote.charge_first(&first, plan, amount).await });
        second.into_iter().for_each(|second| self.change_soon(second, Operation::Charge { amount }));
    }

    pub(crate) fn reset_soon(self: &Arc<Self>, key: Key) {
        self.plans.iter().for_each(|plan| self.change_soon(self.budget_on(key, plan.id), Operation::Reset));
    }

    /// Takes from a booking in the budgets that it was charged to.
    pub(crate) fn take_back_soon(self: &Arc<Self>, receipt: &Receipt, operation: impl Fn(Stamp) -> Operation) {
        for (id, at) in std::iter::once(receipt.first).chain(receipt.second) {
            self.change_soon(self.budget_on(receipt.key, id), operation(at));
        }
    }

    fn change_soon(self: &Arc<Self>, budget: Budget, operation: Operation) {
        let remote = self.clone();
        self.detach(async move { _ = remote.change(&budget, operation).await });
    }
}
