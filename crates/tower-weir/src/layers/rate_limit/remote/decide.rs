//! The limiter's operations on a store, and what takes their place when it fails.

use super::budgets::{Budget, Budgets};
use super::client::Down;
use super::exhausted::Refused;
use super::{Receipt, Remote, WhenStoreDown};
use crate::base::clock::{Moment, Nanos};
use crate::layers::rate_limit::RateLimiter;
use crate::layers::rate_limit::reservation::Booking;
use crate::rate::plan::{Ask, Decision, Plan, PlanId, QuotaStatus};
use crate::request::key::Key;
use crate::request::rejection::Reason;
use crate::store::{Operation, Outcome, Stamp, Standing};

pub(super) enum Ruling {
    Booked(Booking, Nanos),
    /// The request passes, and has nothing to get back.
    Unrecorded,
    Refused(Reason, Option<Nanos>),
}

pub(super) struct Decided {
    pub(super) ruling: Ruling,
    /// Empty if it is not known.
    pub(super) status: Vec<QuotaStatus>,
    pub(super) now: Moment,
}

fn status_of(plan: &Plan, standings: &[Standing]) -> Vec<QuotaStatus> {
    let standings = plan.quotas().iter().zip(standings);
    standings.map(|(&quota, its)| QuotaStatus { quota, remaining: its.remaining, more_in: its.more_in }).collect()
}

impl RateLimiter {
    /// `tells_quota` asks for the key's status even where that takes a call of its own.
    pub(super) async fn decide(&self, remote: &Remote, key: &Key, ask: Ask, tells_quota: bool) -> Decided {
        let (budgets, now) = (self.budgets(key, ask.plan), self.engine.clock.now());
        let budget = &budgets.first;
        if let Some(decision) = budget.plan.bars(ask.cost, now) {
            let status = if tells_quota { self.look(remote, &budgets).await.ok() } else { None };
            return self.decided(decision, status.unwrap_or_default(), key, ask, now);
        }
        if budget.plan.quotas().is_empty() {
            return Decided { ruling: Ruling::Unrecorded, status: Vec::new(), now };
        }
        if let Some((wait, status)) = remote.exhausted.recall(key, &budget.plan, ask, now) {
            return Decided { ruling: Ruling::Refused(Reason::RateExceeded, Some(wait)), status, now };
        }
        self.book_in_store(remote, budgets, ask, now).await.unwrap_or_else(|Down| self.decide_alone(remote, key, ask))
    }

    async fn book_in_store(&self, remote: &Remote, budgets: Budgets, ask: Ask, sent: Moment) -> Result<Decided, Down> {
        let (Ask { cost, max_wait, waits, .. }, key) = (ask, budgets.first.key);
        let version = remote.exhausted.version(&key);
        let lock_beyond = budgets.first.plan.lockout.map_or(max_wait, |its| its.tolerance(max_wait, waits)).into();
        let book = Operation::Book { cost, max_wait: max_wait.into(), waits, lock_beyond };
        let (answer, also_at) = budgets.book(remote, book, cost).await?;
        let Budgets { first: budget, second } = budgets;
        let (status, now) = (status_of(&budget.plan, &answer.standings), self.engine.clock.now());
        if key.is_none() && ask.plan == PlanId::DEFAULT {
            let lasts = status.iter().map(|status| status.more_in.into()).fold(Nanos::SECOND, Nanos::max);
            let share = budget.plan.share_spent_with(status.iter().map(|its| its.remaining));
            self.engine.memory.note_spent_in_store(share, now + lasts);
        }
        let ruling = match answer.outcome {
            Outcome::Booked { at, wait } => {
                remote.exhausted.forget(&key);
                // The wait counts from the answer's arrival, so nobody goes early.
                let mut booking = Booking::new(self.clone(), &key, cost, now + wait.into());
                let second = second.map(|its| its.id).zip(also_at);
                booking.receipt = Some(Box::new(Receipt { key, first: (budget.id, at), second }));
                Ruling::Booked(booking, wait.into())
            }
            Outcome::Refused { wait } => {
                let (plan, id, wait, status) = (budget.plan, ask.plan, wait.into(), status.clone());
                remote.exhausted.remember(key, Refused { plan, id, cost, version, sent, heard: now, wait, status });
                Ruling::Refused(Reason::RateExceeded, Some(wait))
            }
            Outcome::Done => return Err(Down),
        };
        Ok(Decided { ruling, status, now })
    }

    fn decide_alone(&self, remote: &Remote, key: &Key, ask: Ask) -> Decided {
        remote.note_decided_without();
        let now = self.engine.clock.now();
        let ruling = match remote.when_down {
            WhenStoreDown::LimitLocally => {
                let (decision, status) = self.engine.memory.book_and_report(key, ask, now);
                return self.decided(decision, status, key, ask, now);
            }
            WhenStoreDown::Allow => Ruling::Unrecorded,
            WhenStoreDown::Refuse => Ruling::Refused(Reason::StoreDown, None),
        };
        Decided { ruling, status: Vec::new(), now }
    }

    /// A decision of this process.
    fn decided(&self, decision: Decision, status: Vec<QuotaStatus>, key: &Key, ask: Ask, now: Moment) -> Decided {
        let ruling = match self.engine.outcome(decision, now) {
            Ok(_) if decision == Decision::TableFull => Ruling::Unrecorded,
            Ok(at) => Ruling::Booked(Booking::new(self.clone(), key, ask.cost, at), at - now),
            Err((reason, retry_after)) => Ruling::Refused(reason, retry_after),
        };
        Decided { ruling, status: if decision == Decision::TableFull { Vec::new() } else { status }, now }
    }

    pub(super) async fn look(&self, remote: &Remote, budgets: &Budgets) -> Result<Vec<QuotaStatus>, Down> {
        if budgets.first.plan.quotas().is_empty() {
            return Ok(Vec::new());
        }
        Ok(status_of(&budgets.first.plan, &budgets.look(remote).await?))
    }

    /// Charges, refunds, cancels or resets.
    pub(super) async fn change(&self, remote: &Remote, budget: &Budget, operation: Operation) -> Result<(), Down> {
        if budget.plan.quotas().is_empty() {
            return Ok(());
        }
        remote.exhausted.outdate(&budget.key);
        let answer = remote.call(budget, operation).await;
        remote.exhausted.outdate(&budget.key);
        answer.map(drop)
    }

    /// As `change`, for the first of a request's budgets. A charge that fails there goes to the local limit.
    pub(super) async fn change_first(
        &self,
        remote: &Remote,
        budget: &Budget,
        operation: Operation,
    ) -> Result<(), Down> {
        let changed = self.change(remote, budget, operation).await;
        if let (Err(Down), Operation::Charge { amount }) = (&changed, operation)
            && remote.when_down == WhenStoreDown::LimitLocally
        {
            self.charge_here(&budget.key, amount);
        }
        changed
    }

    /// Changes the budgets that the key draws on now, without waiting for the store.
    pub(crate) fn change_soon(&self, key: &Key, operation: Operation) {
        let Some(remote) = &self.engine.remote else { return };
        let (Budgets { first, second }, limiter, shared) = (self.budgets(key, self.plan), self.clone(), remote.clone());
        remote.detach(async move { _ = limiter.change_first(&shared, &first, operation).await });
        if let Some(second) = second {
            self.change_budget_soon(second, operation);
        }
    }

    /// Charges more for a booking, without waiting for the store.
    pub(crate) fn add_soon(&self, receipt: &Receipt, amount: u64) {
        self.change_soon(&receipt.key, Operation::Charge { amount });
    }

    /// Takes from a booking in the budgets that it was charged to, without waiting for the store.
    pub(crate) fn take_back_soon(&self, receipt: &Receipt, operation: impl Fn(Stamp) -> Operation) {
        for (id, at) in std::iter::once(receipt.first).chain(receipt.second) {
            self.change_budget_soon(self.budget_on(receipt.key, id), operation(at));
        }
    }

    pub(super) fn change_budget_soon(&self, budget: Budget, operation: Operation) {
        let Some(remote) = &self.engine.remote else { return };
        let (limiter, shared) = (self.clone(), remote.clone());
        remote.detach(async move { _ = limiter.change(&shared, &budget, operation).await });
    }
}
