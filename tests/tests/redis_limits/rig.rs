use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tower_weir::rate_limit::{RateLimiterBuilder, WhenStoreDown};
use tower_weir::store::Store;
use tower_weir::{Quota, RateLimiter};
use tower_weir_redis::{Redis, RedisLimits};
use weir_tests::servers::PATIENCE;

pub(crate) const DAY: Duration = Duration::from_secs(86_400);

/// A limit that asks the store every time, waits long for it, and hides none of its failures.
pub(crate) fn strict(store: impl Store, quotas: &[Quota]) -> RateLimiterBuilder {
    let builder = RateLimiter::builder().name("api").store(store).store_timeout(PATIENCE);
    let builder = builder.remember_refusals(Duration::ZERO).when_store_down(WhenStoreDown::Refuse);
    quotas.iter().fold(builder, |builder, &quota| builder.quota(quota))
}

/// A strict limit of `count` a day.
pub(crate) fn daily(redis: Redis, count: u64) -> RateLimiterBuilder {
    strict(RedisLimits::new(redis), &[Quota::exact(count, DAY)])
}

/// A Unix time that moves only when it is set.
#[derive(Clone, Default)]
pub(crate) struct TestClock(Arc<AtomicU64>);

impl TestClock {
    pub(crate) fn set(&self, unix_time: Duration) {
        self.0.store(unix_time.as_nanos().try_into().unwrap(), SeqCst);
    }

    pub(crate) fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.0.load(SeqCst))
    }

    pub(crate) fn store(&self, redis: Redis) -> RedisLimits {
        let clock = self.clone();
        RedisLimits::new(redis).with_test_clock(move || clock.now())
    }
}
