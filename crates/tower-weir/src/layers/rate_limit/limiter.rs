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

/// A rate limiter for code that is not a tower service. [`RateLimitLayer`](crate::RateLimitLayer) is built on it.
///
/// To use quota, pass a key and a cost. For a single budget that all callers share, pass `()` as the key. Clones of a
/// limiter share their state.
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
/// When the limiter has a [`store`](super::RateLimiterBuilder::store), no method bypasses it. So the methods that
/// cannot wait for its answer do not work:
///
/// | Methods | With a store |
/// |---|---|
/// | `acquire`, `acquire_within`, `pace_stream`, `pace_body`, and all `_async` methods | wait for the store's answer |
/// | `charge`, `reset`, and a reservation's `settle` and `cancel` | update the store without waiting for it |
/// | `try_acquire`, `reserve`, `reserve_within` | fail with [`Reason::Misconfigured`], and log an error once |
/// | `status` | returns an empty list, and logs the same error |
///
/// The store shares only usage. Changing quotas or overrides on a limiter affects only this process. For overrides that
/// apply on every instance, use [`shared_overrides`](Self::shared_overrides).
#[derive(Clone)]
pub struct RateLimiter {
    pub(super) engine: Arc<Engine>,
    pub(super) plan: PlanId,
}

impl RateLimiter {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, plan: PlanId::DEFAULT }
    }

    /// Returns a handle to this limiter whose methods act on the named plan, or `None` if there is no such plan.
    pub fn plan(&self, name: &str) -> Option<Self> {
        Some(Self { plan: self.engine.plan_id(name)?, engine: self.engine.clone() })
    }

    /// Converts a caller's name to its key, as the layer's [key source](crate::key::KeySource::key) does.
    ///
    /// The other methods do this for you. Use it to display a caller safely: the key of a bearer token is a hash.
    pub fn key(&self, name: impl Into<Key>) -> Key {
        self.engine.shape.key(name.into())
    }

    /// The caller's key, and the plan that applies to it.
    fn caller(&self, name: impl Into<Key>) -> (Key, PlanId) {
        let key = self.key(name);
        (key, self.engine.ranges.plan_of(&key).unwrap_or(self.plan))
    }

    /// Takes `cost` from the key's quotas if they all have room now. Otherwise it returns a refusal and takes nothing.
    ///
    /// With a store, use [`try_acquire_async`](Self::try_acquire_async).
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

    /// Waits until the key's quotas have room for `cost`, and takes it.
    ///
    /// It fails at once if waiting cannot help: the cost is more than a quota could ever allow, a quota's count is 0,
    /// the key is denied, or there is no room to track the key.
    ///
    /// The call takes its place in line immediately, before the future is polled. Dropping the future cancels the
    /// booking, as [`Reservation::cancel`] does.
    ///
    /// A loop of calls reaches the quota's rate even if that is faster than the timer ticks. After a late wake-up, the
    /// following calls catch up on up to 50 ms of missed quota.
    pub fn acquire<K: Into<Key>>(&self, key: K, cost: u64) -> impl Future<Output = Result<(), Rejection>> + use<K> {
        self.acquire_within(key, cost, Duration::MAX)
    }

    /// Like [`acquire`](Self::acquire), but fails at once if the wait would be longer than `timeout`.
    pub fn acquire_within<K: Into<Key>>(
        &self,
        key: K,
        cost: u64,
        timeout: Duration,
    ) -> impl Future<Output = Result<(), Rejection>> + use<K> {
        let (key, plan) = self.caller(key);
        AcquireFuture::new(&self.engine, key, plan, cost, timeout)
    }

    /// Books `cost` for the earliest time at which the key's quotas have room, and returns without waiting.
    ///
    /// You must wait for the reservation's [`delay`](Reservation::delay) before you do the work. With a store, use
    /// [`reserve_async`](Self::reserve_async).
    pub fn reserve(&self, key: impl Into<Key>, cost: u64) -> Result<Reservation, Rejection> {
        self.reserve_within(key, cost, Duration::MAX)
    }

    /// Like [`reserve`](Self::reserve), but fails if the delay would be longer than `timeout`.
    pub fn reserve_within(&self, key: impl Into<Key>, cost: u64, timeout: Duration) -> Result<Reservation, Rejection> {
        if let Some(remote) = &self.engine.remote {
            return Err(self.cannot_wait(remote, if timeout == Duration::MAX { "reserve" } else { "reserve_within" }));
        }
        let (key, plan) = self.caller(key);
        let ask = Ask { plan, cost, max_wait: timeout.into(), waits: true };
        Reservation::new(&self.engine, &key, ask, self.engine.book(&key, ask))
    }

    /// Wraps `stream` so that it yields items no faster than the key's quotas allow. Each item costs 1.
    ///
    /// No item is dropped. If the key cannot get any quota, the stream pauses and tries again every 100 ms. That
    /// happens when a quota's count is 0, the key is denied, or there is no room to track the key.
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

    /// Wraps `body` to limit its bandwidth. Each byte costs 1, and bodies with the same key share that key's quotas.
    ///
    /// A chunk that is larger than the quota allows at once is split, without copying. If the key cannot get any quota,
    /// the body fails with a [`Rejection`](crate::Rejection). That happens when a quota's count is 0, the key is
    /// denied, or there is no room to track the key.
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

    /// Takes `amount` from the key's quotas, even if that overdraws them. Use it for a cost that is known only
    /// afterwards.
    pub fn charge(&self, key: impl Into<Key>, amount: u64) {
        let (key, plan) = self.caller(key);
        self.engine.charge(&key, plan, amount);
    }

    /// Returns how much the key has left of each quota, without using any. The list is empty for a key that has no
    /// quotas.
    ///
    /// With a store, use [`status_async`](Self::status_async).
    pub fn status(&self, key: impl Into<Key>) -> Vec<QuotaStatus> {
        if let Some(remote) = &self.engine.remote {
            remote.misused("status");
            return Vec::new();
        }
        let (key, plan) = self.caller(key);
        self.engine.memory.status(&key, plan, self.engine.clock.now())
    }

    /// Clears the key's usage on every plan, and ends its lockout.
    pub fn reset(&self, key: impl Into<Key>) {
        let key = self.key(key);
        self.engine.memory.reset(&key, self.engine.clock.now());
        self.engine.remote.iter().for_each(|remote| remote.reset_soon(key));
    }

    /// Returns this plan's quotas.
    pub fn quotas(&self) -> Vec<Quota> {
        self.engine.memory.plan(self.plan).quotas().to_vec()
    }

    /// Replaces this plan's quotas, and keeps each key's usage.
    ///
    /// An empty list makes the plan unlimited, but is an error for the default plan. An invalid quota is an error too.
    ///
    /// Usage carries over from each old quota to the new quota with the same period, or else to the one at the same
    /// position in the list. This converts every tracked key, and blocks one shard of the key table at a time while it
    /// does so.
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

    /// Gives one key its own quotas in place of its plan's, and keeps its usage. An empty list makes the key unlimited.
    ///
    /// This method and [`deny`](Self::deny) together accept up to 100,000 keys and 100,000 [ranges](crate::key::range),
    /// in addition to the builder's. For a range, the list must be empty: only a builder can give a range quotas.
    pub fn set_quotas_for(
        &self,
        key: impl Into<Key>,
        quotas: impl IntoIterator<Item = Quota>,
    ) -> Result<(), ConfigError> {
        self.set_override("quotas_for", &self.key(key), Plan::new(quotas))
    }

    /// Refuses the key from now on, with [`Reason::Denied`]. [`clear_override`](Self::clear_override) undoes this.
    pub fn deny(&self, key: impl Into<Key>) -> Result<(), ConfigError> {
        self.set_override("deny", &self.key(key), Ok(Plan::denying()))
    }

    /// Removes the override of a key that was denied, allowed or given its own quotas, so that its plan applies again.
    pub fn clear_override(&self, key: impl Into<Key>) {
        let key = self.key(key);
        match key.range_prefix() {
            Some(_) => self.engine.ranges.clear(&key),
            None => self.engine.memory.clear_override(&key, self.engine.clock.now()),
        }
    }

    /// Returns the overrides that all instances share, or `None` unless the builder called
    /// [`share_overrides`](super::RateLimiterBuilder::share_overrides).
    pub fn shared_overrides(&self) -> Option<SharedOverrides> {
        let follower = self.engine.remote.as_ref()?.follower.clone()?;
        Some(SharedOverrides::new(follower, self.engine.shape.clone(), KIND))
    }

    /// Returns the counters for keys and store calls. The request counters stay 0, because only a layer counts
    /// requests.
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

/// These methods work both with and without a [`store`](super::RateLimiterBuilder::store). Once a call has reached the
/// store, it takes effect even if you drop its future.
impl RateLimiter {
    /// Like [`try_acquire`](Self::try_acquire), but also works with a store.
    pub async fn try_acquire_async(&self, key: impl Into<Key>, cost: u64) -> Result<(), Rejection> {
        let Some(remote) = &self.engine.remote else { return self.try_acquire(key, cost) };
        let (key, plan) = self.caller(key);
        self.engine.check(&key, plan, &remote.book(&key, Ask::now(plan, cost), false).await)
    }

    /// Like [`reserve`](Self::reserve), but also works with a store.
    pub async fn reserve_async(&self, key: impl Into<Key>, cost: u64) -> Result<Reservation, Rejection> {
        self.reserve_within_async(key, cost, Duration::MAX).await
    }

    /// Like [`reserve_within`](Self::reserve_within), but also works with a store.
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

    /// Like [`status`](Self::status), but also works with a store. If the store fails, it returns
    /// [`Reason::StoreDown`].
    pub async fn status_async(&self, key: impl Into<Key>) -> Result<Vec<QuotaStatus>, Rejection> {
        let Some(remote) = &self.engine.remote else { return Ok(self.status(key)) };
        let (key, plan) = self.caller(key);
        remote.status(&key, plan).await.map_err(|down| self.store_down(down))
    }

    /// Like [`charge`](Self::charge), but waits for the store. If the store fails, it returns [`Reason::StoreDown`].
    pub async fn charge_async(&self, key: impl Into<Key>, amount: u64) -> Result<(), Rejection> {
        let Some(remote) = &self.engine.remote else {
            self.charge(key, amount);
            return Ok(());
        };
        let (key, plan) = self.caller(key);
        remote.charge(&key, plan, amount).await.map_err(|down| self.store_down(down))
    }

    /// Like [`reset`](Self::reset), but waits for the store. If the store fails, it returns [`Reason::StoreDown`].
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
