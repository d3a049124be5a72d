//! The limiter's methods that can wait for a store.

use std::time::Duration;

use super::Remote;
use super::budgets::{Budget, Budgets};
use super::client::Down;
use super::decide::{Decided, Ruling};
use crate::base::clock::Nanos;
use crate::layers::rate_limit::reservation::Booking;
use crate::layers::rate_limit::{QuotaStatus, RateLimiter, Reservation};
use crate::rate::plan::Ask;
use crate::request::key::Key;
use crate::request::rejection::{Reason, Rejection};
use crate::store::Operation;

/// These work with a [`store`](crate::rate_limit::RateLimiterBuilder::store) and without one. A call that has reached
/// the store takes effect even if its future is dropped.
impl RateLimiter {
    /// As [`try_acquire`](Self::try_acquire).
    pub async fn try_acquire_async(&self, key: impl Into<Key>, cost: u64) -> Result<(), Rejection> {
        let Some(remote) = &self.engine.remote else { return self.try_acquire(key, cost) };
        let (limiter, key) = self.caller(key);
        let ask = Ask { plan: limiter.plan, cost, max_wait: Nanos::ZERO, waits: false };
        limiter.reserve_in(remote, key, ask).await.map(drop)
    }

    /// As [`reserve`](Self::reserve).
    pub async fn reserve_async(&self, key: impl Into<Key>, cost: u64) -> Result<Reservation, Rejection> {
        self.reserve_within_async(key, cost, Duration::MAX).await
    }

    /// As [`reserve_within`](Self::reserve_within).
    pub async fn reserve_within_async(
        &self,
        key: impl Into<Key>,
        cost: u64,
        timeout: Duration,
    ) -> Result<Reservation, Rejection> {
        let Some(remote) = &self.engine.remote else { return self.reserve_within(key, cost, timeout) };
        let (limiter, key) = self.caller(key);
        limiter.reserve_in(remote, key, Ask { plan: limiter.plan, cost, max_wait: timeout.into(), waits: true }).await
    }

    /// As [`status`](Self::status). It fails with [`Reason::StoreDown`] if the store does.
    pub async fn status_async(&self, key: impl Into<Key>) -> Result<Vec<QuotaStatus>, Rejection> {
        let Some(remote) = &self.engine.remote else { return Ok(self.status(key)) };
        let (limiter, key) = self.caller(key);
        self.look(remote, &self.budgets(&key, limiter.plan)).await.map_err(|Down| self.store_down())
    }

    /// As [`charge`](Self::charge). It fails with [`Reason::StoreDown`] if the store does.
    pub async fn charge_async(&self, key: impl Into<Key>, amount: u64) -> Result<(), Rejection> {
        let (limiter, key) = self.caller(key);
        let Some(remote) = &self.engine.remote else {
            limiter.charge_here(&key, amount);
            return Ok(());
        };
        let (Budgets { first, second }, charge) = (self.budgets(&key, limiter.plan), Operation::Charge { amount });
        limiter.change_first(remote, &first, charge).await.map_err(|Down| self.store_down())?;
        let Some(second) = second else { return Ok(()) };
        self.change(remote, &second, charge).await.map_err(|Down| self.store_down())
    }

    /// As [`reset`](Self::reset). It fails with [`Reason::StoreDown`] if the store does.
    pub async fn reset_async(&self, key: impl Into<Key>) -> Result<(), Rejection> {
        let key = self.key(key);
        self.engine.memory.reset(&key, self.engine.clock.now());
        let Some(remote) = &self.engine.remote else { return Ok(()) };
        for budget in self.every_budget(key) {
            self.change(remote, &budget, Operation::Reset).await.map_err(|Down| self.store_down())?;
        }
        Ok(())
    }
}

impl RateLimiter {
    async fn reserve_in(&self, remote: &Remote, key: Key, ask: Ask) -> Result<Reservation, Rejection> {
        let Decided { ruling, now, .. } = self.decide(remote, &key, ask, false).await;
        match ruling {
            Ruling::Booked(booking, wait) => Ok(Reservation::new(booking, wait)),
            Ruling::Unrecorded => Ok(Reservation::new(Booking::new(self.clone(), &key, 0, now), Nanos::ZERO)),
            Ruling::Refused(reason, wait) => Err(Rejection::by_layer(reason, self.engine.name, wait)),
        }
    }

    fn every_budget(&self, key: Key) -> impl Iterator<Item = Budget> {
        self.engine.plans.iter().map(move |plan| self.budget_on(key, plan.id))
    }

    pub(crate) fn reset_soon(&self, key: Key) {
        self.every_budget(key).for_each(|budget| self.change_budget_soon(budget, Operation::Reset));
    }

    fn store_down(&self) -> Rejection {
        Rejection::by_layer(Reason::StoreDown, self.engine.name, None)
    }

    /// The refusal of a method that cannot wait for the store.
    #[cold]
    pub(crate) fn cannot_wait(&self, remote: &Remote, method: &'static str) -> Rejection {
        remote.misused(method);
        Rejection::by_layer(Reason::Misconfigured, self.engine.name, None)
    }
}
