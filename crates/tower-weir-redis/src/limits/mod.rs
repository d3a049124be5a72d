//! Rate limits that a fleet shares.

mod clock;
mod key;
mod lanes;
mod sender;
mod turns;
mod wire;

use std::fmt;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use tower_weir::Quota;
use tower_weir::store::{Call, LeaseStore, OverrideStore, Store, StoreFuture};

use self::clock::Clock;
use self::lanes::Lanes;
use self::sender::{Sender, Waiter};
use crate::Redis;
use crate::leases::Leases;
use crate::overrides::RedisOverrides;

/// A store that keeps rate limits and concurrency limits in Redis or Valkey.
///
/// Limits with the same name share their budgets or slots across all processes.
///
/// A script checks all the quotas of a key atomically, using the server's clock. Calls are batched: a lone call is sent
/// at once, and calls that arrive while a batch is in flight are sent together in the next. Clones share their batches.
///
/// ```
/// use std::time::Duration;
/// use tower_weir::{Quota, RateLimitLayer, key};
/// use tower_weir_redis::{Redis, RedisLimits};
///
/// let limit = RateLimitLayer::builder()
///     .name("buyer")
///     .key(key::header("x-user-id"))
///     .quota(Quota::exact(2, Duration::from_secs(5)))
///     .store(RedisLimits::new(Redis::open("redis://127.0.0.1:6379")?))
///     .build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct RedisLimits {
    sender: Arc<Sender>,
    /// `None` sends each call by itself.
    lanes: Option<Arc<Lanes>>,
}

impl RedisLimits {
    /// Creates a store on the connection `redis`. It does no I/O until the first call.
    ///
    /// Each limit's `store_timeout` applies instead of the connection's timeout.
    pub fn new(redis: Redis) -> Self {
        // A request is waiting, and a second of charges is worth less than a second of deciding without the store.
        let sender = Sender::new(redis.impatient(), Clock::Server { built: Instant::now() });
        Self { sender: Arc::new(sender), lanes: Some(Arc::default()) }
    }

    /// Turns batching off, so that each call is sent at once and by itself.
    ///
    /// No call then waits for another's round trip, which can help with a distant server. But the server does several
    /// times as much work, and concurrent calls for one key can be applied out of order.
    #[must_use]
    pub fn without_batching(self) -> Self {
        Self { lanes: None, ..self }
    }

    /// Reads the time from `now` instead of the server's clock, so that a test can step through days.
    ///
    /// Keys then stay in Redis an hour longer than usual. Use this only in tests, because the clocks of a fleet's hosts
    /// disagree.
    #[must_use]
    pub fn with_test_clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        let sender = Sender::new(self.sender.redis.clone(), Clock::Test { built: now(), now: Arc::new(now) });
        Self { sender: Arc::new(sender), lanes: self.lanes.map(|_| Arc::default()) }
    }
}

impl Store for RedisLimits {
    fn leases(&self) -> Option<Arc<dyn LeaseStore>> {
        Some(Arc::new(Leases(self.sender.redis.clone())))
    }

    fn check(&self, quota: &Quota) -> Result<(), String> {
        wire::quota(quota).map(drop)
    }

    fn overrides(&self) -> Result<Arc<dyn OverrideStore>, String> {
        Ok(Arc::new(RedisOverrides(self.sender.redis.clone())))
    }

    fn call(&self, call: Call) -> StoreFuture {
        let Self { sender, lanes } = self.clone();
        Box::pin(async move {
            let (waiter, answer) = Waiter::new(call);
            match lanes {
                Some(lanes) => lanes.join(&sender, waiter),
                // Boxed, or every call would allocate and copy the kilobytes of this future.
                None => Box::pin(sender.send(vec![waiter])).await,
            }
            answer.await.map_err(|_| "the runtime that was sending this call to Redis has shut down")?
        })
    }
}

impl fmt::Debug for RedisLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisLimits").field("redis", &self.sender.redis).finish_non_exhaustive()
    }
}
