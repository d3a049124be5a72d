//! The connection to Redis, against real servers.

mod cluster;
mod faults;
mod sentinel;
mod settings;
mod transports;

use std::sync::LazyLock;

use tower_weir_redis::{Error, Redis, Script};
use weir_tests::servers::eventually;

/// Adds one to a counter, by script, and gives its new value. So the value tells how often a call has run.
async fn count(redis: &Redis, key: &str) -> Result<u64, Error> {
    static ADD: LazyLock<Script> = LazyLock::new(|| Script::new("return redis.call('INCRBY', KEYS[1], ARGV[1])"));
    redis.eval(&ADD, &[key], 1).await
}

async fn count_once_it_answers(redis: &Redis, key: &str) -> u64 {
    eventually("Redis answers", || async { count(redis, key).await.ok() }).await
}
