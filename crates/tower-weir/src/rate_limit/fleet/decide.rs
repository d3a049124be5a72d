//! The limiter's operations on a store, and what takes their place when it fails.

use super::exhausted::Refused;
use super::remote::{Budget, Down};
use super::{Receipt, Remote, WhenStoreDown};
use crate::clock::{Moment, Nanos};
use crate::key::Key;
use crate::rate_limit::RateLimiter;
use crate::rate_limit::reservation::Booking;
use crate::rejection::Reason;
use crate::store::{Answer, Ask, Decision, Operation, Outcome, PlanId, QuotaStatus};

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

fn status_of(budget: &Budget, answer: &Answer) -> Vec<QuotaStatus> {
    let standings = budget.plan.quotas().iter().zip(&answer.standings);
    standings.map(|(&quota, its)| QuotaStatus { quota, remaining: its.remaining, more_in: its.more_in }).collect()
}

impl RateLimiter {
    pub(super) fn budget(&self, key: &Key, plan: PlanId) -> Budget {
        let (id, plan) = self.engine.memory.plan_of(key, plan);
        Budget { key: *key, plan_name: self.engine.plan_name(id), plan }
    }

    /// `tells_quota` asks for the key's status even where that takes a call of its own.
    pub(super) async fn decide(&self, remote: &Remote, key: &Key, ask: Ask, tells_quota: bool) -> Decided {
        let (budget, now) = (self.budget(key, ask.plan), self.engine.clock.now());
        if let Some(decision) = budget.plan.bars(ask.cost, now) {
            let status = if tells_quota { self.look(remote, &budget).await.ok() } else { None };
            return self.decided(decision, status.unwrap_or_default(), key, ask, now);
        }
        if budget.plan.quotas().is_empty() {
            return Decided { ruling: Ruling::Unrecorded, status: Vec::new(), now };
        }
        if let Some((wait, status)) = remote.exhausted.recall(key, &budget.plan, ask, now) {
            return Decided { ruling: Ruling::Refused(Reason::RateExceeded, Some(wait)), status, now };
        }
        self.book_in_store(remote, budget, ask, now).await.unwrap_or_else(|Down| self.decide_alone(remote, key, ask))
    }

    async fn book_in_store(&self, remote: &Remote, budget: Budget, ask: Ask, sent: Moment) -> Result<Decided, Down> {
        let (Ask { cost, waits, .. }, key) = (ask, budget.key);
        let version = remote.exhausted.version(&key);
        let answer = remote.call(&budget, Operation::Book { cost, max_wait: ask.max_wait.into(), waits }).await?;
        let (status, now) = (status_of(&budget, &answer), self.engine.clock.now());
        if key.is_none() && ask.plan == PlanId::DEFAULT {
            let lasts = status.iter().map(|status| status.more_in.into()).fold(Nanos::SECOND, Nanos::max);
            let share = budget.plan.share_spent_with(status.iter().map(|its| its.remaining));
            self.engine.memory.spent_in_store.note(share, now + lasts);
        }
        let ruling = match answer.outcome {
            Outcome::Booked { at, wait } => {
                remote.exhausted.forget(&key);
                // The wait counts from the answer's arrival, so nobody goes early.
                let mut booking = Booking::new(self.clone(), &key, cost, now + wait.into());
                booking.receipt = Some(Box::new(Receipt { key, at }));
                Ruling::Booked(booking, wait.into())
            }
            Outcome::Refused { wait } => {
                let (plan, wait, status) = (budget.plan, wait.into(), status.clone());
                remote.exhausted.remember(key, Refused { plan, cost, version, sent, heard: now, wait, status });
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

    pub(super) async fn look(&self, remote: &Remote, budget: &Budget) -> Result<Vec<QuotaStatus>, Down> {
        if budget.plan.quotas().is_empty() {
            return Ok(Vec::new());
        }
        Ok(status_of(budget, &remote.call(budget, Operation::Status).await?))
    }

    /// Charges, refunds, cancels or resets.
    pub(super) async fn change(&self, remote: &Remote, budget: &Budget, operation: Operation) -> Result<(), Down> {
        if budget.plan.quotas().is_empty() {
            return Ok(());
        }
        remote.exhausted.outdate(&budget.key);
        let answer = remote.call(budget, operation).await;
        remote.exhausted.outdate(&budget.key);
        if let (Err(Down), Operation::Charge { amount }) = (&answer, operation)
            && remote.when_down == WhenStoreDown::LimitLocally
        {
            self.charge_here(&budget.key, amount);
        }
        answer.map(drop)
    }

    /// As `change`, without waiting for the store.
    pub(crate) fn change_soon(&self, key: &Key, operation: Operation) {
        self.change_budget_soon(self.budget(key, self.plan), operation);
    }

    pub(super) fn change_budget_soon(&self, budget: Budget, operation: Operation) {
        let Some(remote) = &self.engine.remote else { return };
        let (limiter, shared) = (self.clone(), remote.clone());
        remote.detach(async move { _ = limiter.change(&shared, &budget, operation).await });
    }
}
