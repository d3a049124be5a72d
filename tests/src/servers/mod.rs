//! Real servers on free loopback ports. Each stops, and its files go, when its value is dropped.
//!
//! `WEIR_REDIS_SERVER` names another binary than `redis-server`, such as `valkey-server`.

mod cluster;
mod memcached;
mod migration;
mod process;
mod proxy;
mod redis_server;
mod sentinel;

use std::time::{Duration, Instant};

pub use cluster::RedisCluster;
pub use memcached::Memcached;
pub use migration::Migration;
pub use process::{Port, Process};
pub use proxy::Proxy;
pub use redis_server::RedisServer;
pub use sentinel::RedisSentinel;

/// How long anything may take on a busy machine before a test gives up.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Tries until `attempt` gives a value. Panics, naming `what`, after [`PATIENCE`].
pub async fn eventually<T, F: Future<Output = Option<T>>>(what: &str, mut attempt: impl FnMut() -> F) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt().await {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
