//! The connection to Redis, against real servers.

use std::sync::LazyLock;

use tower_weir_redis::{Error, Redis, Script};
use weir_tests::servers::*;

/// Adds one to a counter, by script, and gives its new value.
async fn count(redis: &Redis, key: &str) -> Result<u64, Error> {
    static ADD: LazyLock<Script> = LazyLock::new(|| Script::new("return redis.call('INCRBY', KEYS[1], ARGV[1])"));
    redis.eval(&ADD, &[key], 1).await
}

#[tokio::test]
async fn first_call_after_a_restart_works() {
    let server = RedisServer::start_durable().await;
    let redis = server.redis();
    assert_eq!(count(&redis, "a").await.unwrap(), 1);
    server.restart().await;
    assert_eq!(tokio::spawn(async move { count(&redis, "a").await }).await.unwrap().unwrap(), 2);
}

#[tokio::test]
async fn cluster_serves_every_key() {
    let cluster = RedisCluster::start().await;
    let redis = cluster.redis();
    for key in 0..30 {
        assert_eq!(count(&redis, &key.to_string()).await.unwrap(), 1);
    }
}

#[tokio::test]
async fn calls_follow_a_sentinel_failover() {
    let watched = RedisSentinel::start().await;
    let redis = watched.redis();
    assert_eq!(count(&redis, "a").await.unwrap(), 1);
    watched.fail_over().await;
    assert_eq!(eventually("the new primary answers", || async { count(&redis, "a").await.ok() }).await, 2);
}

#[tokio::test]
async fn memcached_restarts() {
    let server = Memcached::start().await;
    server.freeze();
    server.thaw();
    server.restart().await;
    assert!(std::net::TcpStream::connect(server.address()).is_ok());
}
