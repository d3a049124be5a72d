//! The rate limiter without tower.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_core::Stream;
use http_body::Body;

use super::acquire::AcquireFuture;
use super::engine::Engine;
use super::local::name_of;
use super::paced_body::PacedBody;
use super::paced_stream::PacedStream;
use super::remote::{Down, Remote};
use super::reservation::Reservation;
use super::settings::{KIND, limited};
use super::shared::SharedOverrides;
use crate::base::clock::Moment;
use crate::base::config::{ConfigError, Subject};
use crate::rate::plan::{Ask, Plan, PlanId, QuotaStatus};
use crate::request::key::Key;
use crate::request::quota::Quota;
use crate::request::rejection::{Reason, Rejection};
use crate::stats::Stats;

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
/// | Methods | With a [`store`](super::RateLimiterBuilder::store) |
/// |---|---|
/// | `acquire`, `acquire_within`, `pace_stream`, `pace_body`, and those that end in `_async` | ask the store |
/// | `charge`, `reset`, and a reservation's `settle` and `cancel` | tell the store, without waiting for it |
/// | `try_acquire`, `reserve`, `reserve_within` | refuse with [`Reason::Misconfigured`], and log an error once |
/// | `status` | is empty, and logs that error |
///
/// Quotas and overrides are settings, which each process holds for itself. For overrides that hold on every
/// instance, see [`shared_overrides`](Self::shared_overrides).
#[derive(Clone)]
pub struct RateLimiter {
    pub(super) engine: Arc<Engine>,
    pub(super) plan: PlanId,
}

impl RateLimiter {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, plan: PlanId::DEFAULT }
    }

    /// This limiter, acting on the plan with this name, if there is one.
    pub fn plan(&self, name: &str) -> Option<Self> {
        Some(Self { plan: self.engine.plan_id(name)?, engine: self.engine.clone() })
    }

    /// The key of the caller with this name, as the layer's [source](crate::key::KeySource::key) gives it. Every method
    /// does this with the key that it is given. Use it to show a key, since a bearer token does not show in it.
    pub fn key(&self, name: impl Into<Key>) -> Key {
        self.engine.shape.key(name.into())
    }

    /// The caller's key, and the plan that applies to it.
    fn caller(&self, name: impl Into<Key>) -> (Key, PlanId) {
        let key = self.key(name);
        (key, self.engine.ranges.plan_of(&key).unwrap_or(self.plan))
    }

    /// Spends `cost` if it fits now. A refusal spends nothing.
    #[inline]
    pub fn try_acquire(&self, key: impl Into<Key>, cost: u64) -> Result<(), Rejection> {
        if let Some(remote) = &self.engine.remote {
            return Err(self.cannot_wait(remote, "try_acquire"));
        }
        let key = key.into();
        match self.engine.shape.is_literal() && self.engine.ranges.is_empty() {
            true => self.book_now(key, self.plan, cost),
            false => self.book_named(key, cost),
        }
    }

    #[inline(never)]
    fn book_named(&self, name: Key, cost: u64) -> Result<(), Rejection> {
        let (key, plan) = self.caller(name);
        self.book_now(key, plan, cost)
    }

    #[inline(always)]
    fn book_now(&self, key: Key, plan: PlanId, cost: u64) -> Result<(), Rejection> {
        let now = self.engine.clock.now();
        self.engine
            .memory
            .admit(&key, Ask::now(plan, cost), now)
            .map_or_else(|| self.decide(key, plan, cost, now), |_| Ok(()))
    }

    #[inline(never)]
    fn decide(&self, key: Key, plan: PlanId, cost: u64, now: Moment) -> Result<(), Rejection> {
        self.engine.check(&key, plan, &self.engine.decide(&key, Ask::now(plan, cost), now, false))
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
        let (key, plan) = self.caller(key);
        AcquireFuture::new(&self.engine, key, plan, cost, timeout)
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
        let (key, plan) = self.caller(key);
        let ask = Ask { plan, cost, max_wait: timeout.into(), waits: true };
        Reservation::new(&self.engine, &key, ask, self.engine.book(&key, ask))
    }

    /// Paces a consumer: each item of `stream` costs `key` 1, and is held back until that fits.
    ///
    /// No item is dropped. While the key is shut out (a count of 0, denied, or a full table) the stream pauses, and asks
    /// again every 100 ms.
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures_util::{StreamExt, stream};
    /// use tower_weir::{Quota, RateLimiter};
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), tower::BoxError> {
    /// let limiter = RateLimiter::builder().quota(Quota::token_bucket(50, Duration::from_secs(1)).burst(1)).build()?;
    /// let mut orders = limiter.pace_stream((), stream::iter(1..=10));
    /// while let Some(order) = orders.next().await {
    ///     println!("order {order}"); // One every 20 ms.
    /// }
    /// # Ok(()) }
    /// ```
    pub fn pace_stream<S: Stream>(&self, key: impl Into<Key>, stream: S) -> PacedStream<S> {
        PacedStream::new(stream, self.engine.clone(), self.caller(key))
    }

    /// Limits bandwidth: each byte of `body` costs `key` 1. Bodies with the same key share its quota.
    ///
    /// A chunk that is more than the quota can hold is split, without copying. If the key is shut out (a count of 0,
    /// denied, or a full table) the body fails with a [`Rejection`](crate::Rejection).
    ///
    /// ```
    /// use std::time::Duration;
    /// use axum::body::Body;
    /// use tower_weir::{Quota, RateLimiter};
    ///
    /// let megabyte_a_second = Quota::token_bucket(1_000_000, Duration::from_secs(1)).burst(64 * 1024);
    /// let downloads = RateLimiter::builder().quota(megabyte_a_second).build()?;
    /// let body = Body::new(downloads.pace_body("alice", Body::from(vec![0; 5_000_000])));
    /// # Ok::<(), tower_weir::ConfigError>(())
    /// ```
    pub fn pace_body<B: Body>(&self, key: impl Into<Key>, body: B) -> PacedBody<B> {
        PacedBody::new(body, self.engine.clone(), self.caller(key))
    }

    /// Spends `amount` whether it fits or not, for a cost that is known only afterwards.
    pub fn charge(&self, key: impl Into<Key>, amount: u64) {
        let (key, plan) = self.caller(key);
        self.engine.charge(&key, plan, amount);
    }

    /// Where a key stands with each of its quotas, without spending. Empty for a key that has no quotas.
    pub fn status(&self, key: impl Into<Key>) -> Vec<QuotaStatus> {
        if let Some(remote) = &self.engine.remote {
            remote.misused("status");
            return Vec::new();
        }
        let (key, plan) = self.caller(key);
        self.engine.memory.status(&key, plan, self.engine.clock.now())
    }

    /// Forgets what a key has spent, on every plan, and ends its lockout.
    pub fn reset(&self, key: impl Into<Key>) {
        let key = self.key(key);
        self.engine.memory.reset(&key, self.engine.clock.now());
        self.engine.remote.iter().for_each(|remote| remote.reset_soon(key));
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
            Some(_) => self.engine.ranges.clear(&key),
            None => self.engine.memory.clear_override(&key, self.engine.clock.now()),
        }
    }

    /// The overrides of the whole fleet, if the builder asked to [share](super::RateLimiterBuilder::share_overrides)
    /// them.
    pub fn shared_overrides(&self) -> Option<SharedOverrides> {
        let follower = self.engine.remote.as_ref()?.follower.clone()?;
        Some(SharedOverrides::new(follower, self.engine.shape.clone(), KIND))
    }

    /// The counts of the key table and the store. Only a layer counts requests.
    pub fn stats(&self) -> Stats {
        self.engine.report(Stats::default())
    }

    fn set_override(&self, setting: &'static str, key: &Key, plan: Result<Plan, String>) -> Result<(), ConfigError> {
        plan.and_then(|plan| self.engine.storable(plan))
            .and_then(|plan| match key.matchable()?.range_prefix() {
                Some(_) => self.engine.ranges.set(*key, &plan),
                None => self.engine.memory.set_override(key, plan, self.engine.clock.now()),
            })
            .map_err(|problem| self.subject().error(setting, problem))
    }

    /// The refusal of a method that cannot wait for the store.
    #[cold]
    fn cannot_wait(&self, remote: &Remote, method: &'static str) -> Rejection {
        remote.misused(method);
        Rejection::by_layer(Reason::Misconfigured, self.engine.name, None)
    }

    fn store_down(&self, _: Down) -> Rejection {
        Rejection::by_layer(Reason::StoreDown, self.engine.name, None)
    }

    fn subject(&self) -> Subject<'_> {
        Subject { kind: KIND, name: self.engine.name.as_str() }
    }
}

/// These work with a [`store`](super::RateLimiterBuilder::store) and without one. A call that has reached the store
/// takes effect even if its future is dropped.
impl RateLimiter {
    /// As [`try_acquire`](Self::try_acquire).
    pub async fn try_acquire_async(&self, key: impl Into<Key>, cost: u64) -> Result<(), Rejection> {
        let Some(remote) = &self.engine.remote else { return self.try_acquire(key, cost) };
        let (key, plan) = self.caller(key);
        self.engine.check(&key, plan, &remote.book(&key, Ask::now(plan, cost), false).await)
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
        let (key, plan) = self.caller(key);
        let ask = Ask { plan, cost, max_wait: timeout.into(), waits: true };
        Reservation::new(&self.engine, &key, ask, remote.book(&key, ask, false).await)
    }

    /// As [`status`](Self::status). It fails with [`Reason::StoreDown`] if the store does.
    pub async fn status_async(&self, key: impl Into<Key>) -> Result<Vec<QuotaStatus>, Rejection> {
        let Some(remote) = &self.engine.remote else { return Ok(self.status(key)) };
        let (key, plan) = self.caller(key);
        remote.status(&key, plan).await.map_err(|down| self.store_down(down))
    }

    /// As [`charge`](Self::charge). It fails with [`Reason::StoreDown`] if the store does.
    pub async fn charge_async(&self, key: impl Into<Key>, amount: u64) -> Result<(), Rejection> {
        let Some(remote) = &self.engine.remote else {
            self.charge(key, amount);
            return Ok(());
        };
        let (key, plan) = self.caller(key);
        remote.charge(&key, plan, amount).await.map_err(|down| self.store_down(down))
    }

    /// As [`reset`](Self::reset). It fails with [`Reason::StoreDown`] if the store does.
    pub async fn reset_async(&self, key: impl Into<Key>) -> Result<(), Rejection> {
        let key = self.key(key);
        self.engine.memory.reset(&key, self.engine.clock.now());
        let Some(remote) = &self.engine.remote else { return Ok(()) };
        remote.reset(key).await.map_err(|down| self.store_down(down))
    }
}

impl fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = &name_of(&self.engine.plans, self.plan);
        f.debug_struct("RateLimiter").field("name", &self.engine.name).field("plan", plan).finish_non_exhaustive()
    }
}
