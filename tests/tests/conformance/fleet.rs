//! Instances of one limit, each with a connection of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tower_weir::rate_limit::{RateLimitBuilder, WhenStoreDown};
use tower_weir::store::Store;
use tower_weir::{Quota, RateLimitLayer, RateLimiter, key};
use tower_weir_memcached::MemcachedLimits;
use tower_weir_redis::{Redis, RedisLimits};
use weir_tests::servers::PATIENCE;

/// So long that no test sees any quota return. Memcached reads an expiry over 30 days as a date.
pub(crate) const MONTH: Duration = Duration::from_secs(31 * 86_400);

pub(crate) type Kind = fn(u64, Duration) -> Quota;

const WINDOWS: [Kind; 2] = [Quota::fixed_window, |count, period| Quota::sliding_window(count, period, 10)];
const COUNTING: [Kind; 4] = [WINDOWS[0], WINDOWS[1], Quota::exact, Quota::token_bucket];

pub(crate) struct Fleet {
    connect: Option<Box<dyn Fn() -> Arc<dyn Store> + Send + Sync>>,
    /// The kinds that the store keeps, of those that pass their count at once and then refuse.
    pub(crate) kinds: &'static [Kind],
    limits_made: AtomicU32,
}

impl Fleet {
    pub(crate) fn in_memory() -> Self {
        Self { connect: None, kinds: &COUNTING, limits_made: AtomicU32::new(0) }
    }

    pub(crate) fn on_redis(redis: impl Fn() -> Redis + Send + Sync + 'static) -> Self {
        Self { connect: Some(Box::new(move || Arc::new(RedisLimits::new(redis())))), ..Self::in_memory() }
    }

    pub(crate) fn on_memcached(addresses: Vec<String>) -> Self {
        let connect = move || Arc::new(MemcachedLimits::new(&addresses).unwrap()) as _;
        Self { connect: Some(Box::new(connect)), kinds: &WINDOWS, ..Self::in_memory() }
    }

    /// Two instances of a new limit, keyed by `x-user`, whose plan `paid` has the same quotas.
    pub(crate) fn layers(&self, quotas: &[Quota]) -> [RateLimitLayer; 2] {
        self.layers_with(quotas, |builder| builder)
    }

    pub(crate) fn layers_with(
        &self,
        quotas: &[Quota],
        more: fn(RateLimitBuilder) -> RateLimitBuilder,
    ) -> [RateLimitLayer; 2] {
        let name = format!("a {{limit}}:{}", self.limits_made.fetch_add(1, Relaxed));
        let builder = || {
            let builder = RateLimitLayer::builder().name(&name).key(key::header("x-user")).plan_fn(|_| "default");
            quotas.iter().fold(builder.plan("paid", quotas.to_vec()), |builder, &quota| builder.quota(quota))
        };
        let Some(connect) = &self.connect else {
            let layer = more(builder()).build().unwrap();
            return [layer.clone(), layer];
        };
        [(); 2].map(|()| {
            let stored = builder().store(connect()).store_timeout(PATIENCE).remember_refusals(Duration::ZERO);
            more(stored.when_store_down(WhenStoreDown::Refuse)).build().unwrap()
        })
    }

    pub(crate) fn limiters(&self, quotas: &[Quota]) -> [RateLimiter; 2] {
        self.layers(quotas).map(|layer| layer.limiter().clone())
    }

    /// Two instances of `count` in a month, for each kind.
    pub(crate) fn monthly(&self, count: u64) -> impl Iterator<Item = [RateLimiter; 2]> {
        self.kinds.iter().map(move |kind| self.limiters(&[kind(count, MONTH)]))
    }
}
