//! Limits on real Memcached servers.

mod counting;
mod faults;

use std::time::Duration;

use tower_weir::rate_limit::{RateLimiterBuilder, WhenStoreDown};
use tower_weir::{Quota, RateLimiter, Reason};
use tower_weir_memcached::MemcachedLimits;
use weir_tests::servers::PATIENCE;

const DAY: Duration = Duration::from_secs(86_400);

/// A limiter with its own connections, which asks the store every time and hides no failure.
fn process(servers: &[String], quota: Quota) -> RateLimiterBuilder {
    RateLimiter::builder()
        .name("api")
        .quota(quota)
        .store(MemcachedLimits::new(servers).unwrap())
        .store_timeout(PATIENCE)
        .when_store_down(WhenStoreDown::Refuse)
        .remember_refusals(Duration::ZERO)
}

async fn take(limiter: &RateLimiter, key: &str, cost: u64) -> Result<(), Reason> {
    limiter.try_acquire_async(key, cost).await.map_err(|refused| refused.reason())
}

async fn remaining(limiter: &RateLimiter, key: &str) -> Vec<u64> {
    limiter.status_async(key).await.unwrap().iter().map(|status| status.remaining).collect()
}
