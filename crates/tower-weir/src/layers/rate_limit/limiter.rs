//! The rate limiter without tower.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::callers::{Callers, matchable};
use super::local::{Local, NamedPlan};
use super::remote::Remote;
use super::reservation::Booking;
use super::settings::{KIND, limited};
use super::{QuotaStatus, RateLimiterBuilder, Reservation, WhenFull};
use crate::base::clock::{Clock, Moment, Nanos};
use crate::base::config::{ConfigError, Subject};
use crate::base::name::Name;
use crate::rate::plan::{Ask, Decision, Plan, PlanId};
use crate::request::key::Key;
use crate::request::quota::Quota;
use crate::request::rejection::{Reason, Rejection};
use crate::stats::Stats;
use crate::store::Operation;

/// One builder's settings, over a memory that outlasts them.
pub(super) struct Engine {
    pub(super) clock: Clock,
    pub(super) memory: Arc<Local>,
    pub(super) remote: Option<Arc<Remote>>,
    pub(super) name: Name,
    pub(super) plans: Vec<NamedPlan>,
    pub(super) callers: Callers,
    pub(super) when_full: WhenFull,
}

impl Engine {
    pub(super) fn plan_id(&self, name: &str) -> Option<PlanId> {
        self.plans.iter().find(|plan| plan.name.as_str() == name).map(|plan| plan.id)
    }

    pub(super) fn plan_name(&self, id: PlanId) -> Name {
        *self.plans.iter().find(|plan| plan.id == id).unwrap_or(&self.plans[0]).name
    }

    /// Adds the counts of the key table and the store.
    pub(super) fn report(&self, stats: Stats) -> Stats {
        let (keys, table_full) = self.memory.table.counts();
        self.remote.iter().fold(Stats { keys, table_full, ..stats }, |stats, remote| remote.report(stats))
    }

    /// The plan, if the store can keep it. The error is the rest of a sentence.
    fn storable(&self, plan: Plan) -> Result<Plan, String> {
        self.remote.iter().try_for_each(|remote| remote.check(&plan)).map(|()| plan)
    }

    /// When the request may go, or why not and how long until it could.
    #[inline]
    pub(super) fn outcome(&self, decision: Decision, now: Moment) -> Result<Moment, (Reason, Option<Nanos>)> {
        match decision {
            Decision::Booked(at) => Ok(at),
            Decision::NotBefore(at) => Err((Reason::RateExceeded, Some(at - now))),
            Decision::NeverFits => Err((Reason::CostTooHigh, None)),
            Decision::Denied => Err((Reason::Denied, None)),
            Decision::TableFull if self.when_full == WhenFull::Allow => Ok(now),
            Decision::TableFull => Err((Reason::TooManyKeys, self.memory.table.room_in(now))),
        }
    }
}

/// The engine of [`RateLimitLayer`](crate::RateLimitLayer), for code that is not a tower service.
///
/// Each method takes a key, which is `()` for one budget for all, and a cost. Clones share their state.
///
/// ```
/// use std::time::Duration;
/// use tower_weir::{Quota, RateLimiter};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), tower::BoxError> {
/// let emails = RateLimiter::builder().quota(Quota::token_bucket(2, Duration::from_secs(60))).build()?;
///
/// emails.try_acquire("alice", 2)?;
/// let refused = emails.try_acquire("alice", 1).unwrap_err();
/// assert_eq!(refused.retry_after(), Some(Duration::from_secs(30)));
///
/// emails.acquire("alice", 1).await?; // Waits those 30 s.
/// # Ok(()) }
/// ```
///
/// # With a store
///
/// No method acts on this process alone:
///
/// | Methods | With a [`store`](RateLimiterBuilder::store) |
/// |---|---|
/// | `acquire`, `acquire_within`, `pace_stream`, `pace_body`, and those that end in `_async` | ask the store |
/// | `charge`, `reset`, and a reservation's `settle` and `cancel` | tell the store, without waiting for it |
/// | `try_acquire`, `reserve`, `reserve_within` | refuse with [`Reason::Misconfigured`], and log an error once |
/// | `status` | is empty, and logs that error |
///
/// Quotas and overrides are settings, which each process holds for itself.
#[derive(Clone)]
pub struct RateLimiter {
    pub(super) engine: Arc<Engine>,
    pub(super) plan: PlanId,
}

impl RateLimiter {
    /// Starts to build a limiter.
    pub fn builder() -> RateLimiterBuilder {
        RateLimiterBuilder::new()
    }

    pub(super) fn new(engine: Engine) -> Self {
        Self { engine: Arc::new(engine), plan: PlanId::DEFAULT }
    }

    /// This limiter, acting on the plan with this name, if there is one.
    pub fn plan(&self, name: &str) -> Option<Self> {
        Some(Self { plan: self.engine.plan_id(name)?, engine: self.engine.clone() })
    }

    /// When the request may go.
    #[inline]
    fn verdict(&self, decision: Decision, now: Moment) -> Result<Moment, Rejection> {
        self.engine.outcome(decision, now).map_err(|(reason, wait)| Rejection::by_layer(reason, self.engine.name, wait))
    }

    /// Spends `cost` if it fits now. A refusal spends nothing.
    #[inline]
    pub fn try_acquire(&self, key: impl Into<Key>, cost: u64) -> Result<(), Rejection> {
        if let Some(remote) = &self.engine.remote {
            return Err(self.cannot_wait(remote, "try_acquire"));
        }
        let key = key.into();
        if !self.engine.callers.is_literal() {
            return self.book_named(key, cost);
        }
        self.book_now(&key, cost)
    }

    #[inline(never)]
    fn book_named(&self, name: Key, cost: u64) -> Result<(), Rejection> {
        let (limiter, key) = self.caller(name);
        limiter.book_now(&key, cost)
    }

    #[inline(always)]
    fn book_now(&self, key: &Key, cost: u64) -> Result<(), Rejection> {
        let (ask, now) = (Ask { plan: self.plan, cost, max_wait: Nanos::ZERO, waits: false }, self.engine.clock.now());
        self.verdict(self.engine.memory.book(key, ask, now), now).map(drop)
    }

    /// Waits until `cost` fits, and spends it. It fails at once if the cost can never fit, a count is 0, or the key is
    /// turned away.
    ///
    /// A loop of calls keeps the quota's rate even where that is faster than the timer ticks: calls that follow a late
    /// wake-up make up for up to 50 ms of missed turns.
    ///
    /// The place in line is taken by this call, before the future is polled. Dropping the future cancels it, as
    /// [`Reservation::cancel`] does.
    pub fn acquire<K: Into<Key>>(&self, key: K, cost: u64) -> impl Future<Output = Result<(), Rejection>> + use<K> {
        self.acquire_within(key, cost, Duration::MAX)
    }

    /// As [`acquire`](Self::acquire), but refuses at once if the wait would be longer than `timeout`.
    pub fn acquire_within<K: Into<Key>>(
        &self,
        key: K,
        cost: u64,
        timeout: Duration,
    ) -> impl Future<Output = Result<(), Rejection>> + use<K> {
        let (limiter, key) = self.caller(key);
        limiter.turn(key, cost, timeout)
    }

    /// Books `cost` for the first time at which it fits, and leaves the waiting to the caller.
    pub fn reserve(&self, key: impl Into<Key>, cost: u64) -> Result<Reservation, Rejection> {
        self.reserve_within(key, cost, Duration::MAX)
    }

    /// As [`reserve`](Self::reserve), but refuses if that time is more than `timeout` away.
    pub fn reserve_within(&self, key: impl Into<Key>, cost: u64, timeout: Duration) -> Result<Reservation, Rejection> {
        if let Some(remote) = &self.engine.remote {
            return Err(self.cannot_wait(remote, if timeout == Duration::MAX { "reserve" } else { "reserve_within" }));
        }
        let ((limiter, key), now) = (self.caller(key), self.engine.clock.now());
        let ask = Ask { plan: limiter.plan, cost, max_wait: timeout.into(), waits: true };
        let decision = self.engine.memory.book(&key, ask, now);
        let at = self.verdict(decision, now)?;
        // A key that passed unrecorded has nothing to get back.
        let cost = if decision == Decision::TableFull { 0 } else { cost };
        Ok(Reservation::new(Booking::new(limiter.into_owned(), &key, cost, at), at - now))
    }

    /// Spends `amount` whether it fits or not, for a cost that is known only afterwards.
    pub fn charge(&self, key: impl Into<Key>, amount: u64) {
        let (limiter, key) = self.caller(key);
        match self.engine.remote {
            Some(_) => limiter.change_soon(&key, Operation::Charge { amount }),
            None => limiter.charge_here(&key, amount),
        }
    }

    pub(super) fn charge_here(&self, key: &Key, amount: u64) {
        let Engine { memory, clock, .. } = &*self.engine;
        memory.charge(memory.table.locate(key), self.plan, clock.now(), amount);
    }

    /// Where a key stands with each of its quotas, without spending. Empty for a key that has no quotas.
    pub fn status(&self, key: impl Into<Key>) -> Vec<QuotaStatus> {
        if let Some(remote) = &self.engine.remote {
            remote.misused("status");
            return Vec::new();
        }
        let (limiter, key) = self.caller(key);
        self.engine.memory.status(&key, limiter.plan, self.engine.clock.now())
    }

    /// Forgets what a key has spent, on every plan, and ends its lockout.
    pub fn reset(&self, key: impl Into<Key>) {
        let key = self.key(key);
        self.engine.memory.reset(&key, self.engine.clock.now());
        if self.engine.remote.is_some() {
            self.reset_soon(key);
        }
    }

    /// This plan's quotas.
    pub fn quotas(&self) -> Vec<Quota> {
        self.engine.memory.plan(self.plan).quotas().to_vec()
    }

    /// Replaces this plan's quotas. Only a plan other than the default may have none, which makes it unlimited.
    ///
    /// What each key has spent carries over to the new quota of the same period, or else of the same position. This
    /// visits every live key, and holds up one shard of the table at a time.
    pub fn set_quotas(&self, quotas: impl IntoIterator<Item = Quota>) -> Result<(), ConfigError> {
        let (setting, plan) = match self.plan {
            PlanId::DEFAULT => ("quota", Ok(limited(self.subject(), "quota", quotas)?)),
            _ => ("plan", Plan::new(quotas)),
        };
        let plan = plan
            .and_then(|plan| self.engine.storable(plan))
            .map_err(|problem| self.subject().error(setting, problem))?;
        self.engine.memory.set_plan(self.plan, plan, self.engine.clock.now());
        Ok(())
    }

    /// Gives one key quotas of its own, whatever its plan, and keeps what it has spent. With none it is unlimited.
    ///
    /// This and [`deny`](Self::deny) take at most 100,000 keys, beside those of the builder, and as many
    /// [ranges](crate::key::range). A range can be made unlimited here, but gets quotas only from a builder.
    pub fn set_quotas_for(
        &self,
        key: impl Into<Key>,
        quotas: impl IntoIterator<Item = Quota>,
    ) -> Result<(), ConfigError> {
        self.set_override("quotas_for", &self.key(key), Plan::new(quotas))
    }

    /// Refuses one key from now on, as [`Reason::Denied`].
    pub fn deny(&self, key: impl Into<Key>) -> Result<(), ConfigError> {
        self.set_override("deny", &self.key(key), Ok(Plan::denying()))
    }

    /// Returns a key that was denied, allowed or given its own quotas to its plan.
    pub fn clear_override(&self, key: impl Into<Key>) {
        let key = self.key(key);
        match key.range_prefix() {
            Some(_) => self.engine.callers.ranges.clear(&key),
            None => self.engine.memory.clear_override(&key, self.engine.clock.now()),
        }
    }

    /// The counts of the key table and the store. Only a layer counts requests.
    pub fn stats(&self) -> Stats {
        self.engine.report(Stats::default())
    }

    fn set_override(&self, setting: &'static str, key: &Key, plan: Result<Plan, String>) -> Result<(), ConfigError> {
        plan.and_then(|plan| self.engine.storable(plan))
            .and_then(|plan| match matchable(*key)?.range_prefix() {
                Some(_) => self.engine.callers.ranges.set(*key, &plan),
                None => self.engine.memory.set_override(key, plan, self.engine.clock.now()),
            })
            .map_err(|problem| self.subject().error(setting, problem))
    }

    fn subject(&self) -> Subject<'_> {
        Subject { kind: KIND, name: self.engine.name.as_str() }
    }
}

impl fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = &self.engine.plan_name(self.plan);
        f.debug_struct("RateLimiter").field("name", &self.engine.name).field("plan", plan).finish_non_exhaustive()
    }
}
