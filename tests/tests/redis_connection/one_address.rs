//! A Cluster behind `Redis::open`, as managed services offer it.

use futures_util::future::join_all;
use weir_tests::budgets::passes;
use weir_tests::servers::RedisCluster;

use crate::hourly;

async fn limits_a_crowd_of_keys(cluster: RedisCluster) {
    let limiter = hourly(cluster.nodes()[0].redis(), 2);
    let keys: Vec<String> = (0..100).map(|key| format!("user-{key}")).collect();
    assert_eq!(join_all(keys.iter().map(|key| passes(&limiter, key, 3))).await, [2; 100]);
    assert_eq!(join_all(keys.iter().map(|key| passes(&limiter, key, 3))).await, [0; 100]);
    assert_eq!(limiter.stats().store_failures, 0);
}

#[tokio::test]
async fn address_that_enforces_slots_works_unaided() {
    limits_a_crowd_of_keys(RedisCluster::start_alone(&[]).await).await;
}

#[tokio::test]
async fn address_that_redirects_works_unaided() {
    limits_a_crowd_of_keys(RedisCluster::start().await).await;
}
