//! Users who may run only some commands.

use std::collections::HashMap;

use tower_weir_redis::{Redis, RedisStock};
use tower_weir_stock::{Stock, StockError};
use weir_tests::SECOND;
use weir_tests::backlog::failing;
use weir_tests::budgets::{fits, passes};
use weir_tests::servers::{Migration, PATIENCE, RedisCluster, RedisSentinel, RedisServer};

use crate::{Jobs, hourly};

/// The manual's least ACL, as a line of a configuration file.
fn least_acl() -> String {
    let (_, rest) = include_str!("../../../docs/redis.md").split_once("ACL SETUSER ").unwrap();
    format!("user {}", rest.split_once("```").unwrap().0.split_whitespace().collect::<Vec<_>>().join(" "))
}

async fn everything_works(redis: Redis, replicas: u32) {
    redis.ping().await.unwrap();
    let limiter = hourly(redis.clone(), 3);
    assert_eq!(passes(&limiter, "ann", 5).await, 3);
    limiter.reset_async("ann").await.unwrap();
    assert!(fits(&limiter, "ann", 1).await);

    let sale = RedisStock::builder("boots", 2).servers([redis.clone()]).wait_for_replicas(replicas);
    let stock = sale.timeout(PATIENCE).open().await.unwrap();
    let held = stock.hold("ada", 1, 600 * SECOND).await.unwrap();
    stock.confirm("ada", held.number()).await.unwrap();
    stock.claim("bo", 1).await.unwrap();
    assert_eq!(stock.claim("cy", 1).await, Err(StockError::SoldOut { left: 0 }));
    assert_eq!(stock.release("ada", held.number()).await, Ok(true));

    failing::dead_letters_can_be_paged_retried_and_discarded(&Jobs(redis, replicas)).await;
}

async fn assert_nothing_needed_was_refused(server: &RedisServer) {
    for mut entry in server.run::<Vec<HashMap<String, redis::Value>>>(&["ACL", "LOG"]).await {
        let refused: String = redis::from_redis_value(entry.remove("object").unwrap()).unwrap();
        assert!(["config|get", "client|setinfo"].contains(&refused.as_str()), "{refused}");
    }
}

async fn works_through_sentinel(user: &str) {
    let watched = RedisSentinel::start_with(&[user]).await;
    let redis = Redis::sentinel([watched.sentinel.url()], "redis://weir:password@weir/1").build().unwrap();
    everything_works(redis.with_timeout(PATIENCE), 1).await;
    assert_nothing_needed_was_refused(&watched.primary).await;
}

#[tokio::test]
async fn sentinel_needs_no_dangerous_command_of_the_primary() {
    works_through_sentinel("user weir on >password ~* +@all -@dangerous").await;
}

#[tokio::test]
async fn least_acl_serves_through_sentinel() {
    works_through_sentinel(&least_acl()).await;
}

#[tokio::test]
async fn least_acl_serves_a_cluster_whose_slots_move() {
    let cluster = RedisCluster::start_with(&[&least_acl()]).await;
    let url = format!("redis://weir:password@{}", cluster.nodes()[0].address());
    let _migration = Migration::begin(&cluster, "{api:default:%01%03ann}").await;
    everything_works(Redis::cluster([url]).build().unwrap().with_timeout(PATIENCE), 0).await;
    for node in cluster.nodes() {
        assert_nothing_needed_was_refused(node).await;
    }
}
