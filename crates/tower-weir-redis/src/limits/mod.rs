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

/// Keeps rate limits and concurrency limits in Redis or Valkey. Limits of the same name share their budgets or slots, in
/// any process.
///
/// One script decides all the quotas of a key, atomically and on the server's clock. Calls that arrive while one is in
/// flight go together in the next, and a lone call goes at once. Clones share their batches.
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
    /// A store on `redis`. It does no I/O before the first call, and the limit's deadline replaces that of `redis`.
    pub fn new(redis: Redis) -> Self {
        // A request is waiting, and a second of charges is worth less than a second of deciding without the store.
        let sender = Sender::new(redis.impatient(), Clock::Server { built: Instant::now() });
        Self { sender: Arc::new(sender), lanes: Some(Arc::default()) }
    }

    /// Sends each call at once and by itself. No call then waits for another's round trip, which can suit a distant
    /// server, but the server does several times the work, and concurrent calls for a key can overtake each other.
    #[must_use]
    pub fn without_batching(self) -> Self {
        Self { lanes: None, ..self }
    }

    /// Decides by `now` instead of the server's clock, so that a test can step through days. Keys then stay an hour
    /// longer. It is not for a fleet, whose clocks disagree.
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
