//! The connection to Redis, against real servers.

mod acl;
mod cluster;
mod faults;
mod handover;
mod migration;
mod one_address;
mod sentinel;
mod settings;
mod transports;

use std::sync::LazyLock;
use std::time::Duration;

use tower_weir::rate_limit::WhenStoreDown;
use tower_weir::{Quota, RateLimiter};
use tower_weir_backlog::store::Store;
use tower_weir_redis::{Error, Redis, RedisBacklog, RedisLimits, Script};
use weir_tests::SECOND;
use weir_tests::backlog::Site;
use weir_tests::servers::{PATIENCE, eventually};

/// A limit of `count` an hour that asks Redis every time, and hides none of its failures.
fn hourly(redis: Redis, count: u64) -> RateLimiter {
    let builder = RateLimiter::builder().name("api").quota(Quota::exact(count, 3600 * SECOND));
    let builder = builder.store(RedisLimits::new(redis)).store_timeout(PATIENCE).remember_refusals(Duration::ZERO);
    builder.when_store_down(WhenStoreDown::Refuse).build().unwrap()
}

/// The backlog `jobs`, and the replicas that it waits for.
struct Jobs(Redis, u32);

impl Site for Jobs {
    async fn open(&self) -> impl Store {
        RedisBacklog::new(self.0.clone(), "jobs").unwrap().wait_for_replicas(self.1)
    }
}

/// Adds one to a counter, by script, and gives its new value. So the value tells how often a call has run.
async fn count(redis: &Redis, key: &str) -> Result<u64, Error> {
    static ADD: LazyLock<Script> = LazyLock::new(|| Script::new("return redis.call('INCRBY', KEYS[1], ARGV[1])"));
    redis.eval(&ADD, &[key], 1).await
}

async fn count_once_it_answers(redis: &Redis, key: &str) -> u64 {
    eventually("Redis answers", || async { count(redis, key).await.ok() }).await
}
