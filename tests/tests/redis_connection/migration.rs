//! Limits, stock and backlog while their slot moves.

use tokio::time::sleep;
use tower_weir_redis::RedisStock;
use tower_weir_stock::{Stock, StockError};
use weir_tests::SECOND;
use weir_tests::backlog::Rig;
use weir_tests::budgets::{fits, left, passes};
use weir_tests::servers::{Migration, PATIENCE, RedisCluster};

use crate::{Jobs, hourly};

async fn finish_soon(migration: Migration<'_>) {
    sleep(SECOND / 2).await;
    migration.finish().await;
}

#[tokio::test]
async fn limit_counts_exactly_at_every_step() {
    let cluster = RedisCluster::start().await;
    let limiter = hourly(cluster.redis(), 10);
    assert!(fits(&limiter, "ann", 4).await);

    let migration = Migration::begin(&cluster, "{api:default:%01%03ann}").await;
    assert_eq!(passes(&limiter, "ann", 2).await, 2);
    migration.move_keys().await;
    assert_eq!(passes(&limiter, "ann", 50).await, 4);
    migration.finish().await;
    assert_eq!(passes(&limiter, "ann", 50).await, 0);

    let migration = Migration::begin(&cluster, "{api:default:%01%03ann}").await;
    let (_, reset, fitted) =
        tokio::join!(biased; left(&limiter, "ann"), limiter.reset_async("ann"), fits(&limiter, "ann", 3));
    assert!(reset.is_ok() && fitted);
    migration.finish().await;
    assert_eq!(left(&limiter, "ann").await, [7]);
    assert_eq!(limiter.stats().store_failures, 0);
}

#[tokio::test]
async fn stock_waits_for_the_move_to_end() {
    let cluster = RedisCluster::start().await;
    let sale = |redis| RedisStock::builder("boots", 5).servers([redis]).timeout(PATIENCE).open();
    let (stock, hasty) = (sale(cluster.redis()).await.unwrap(), sale(cluster.redis().with_timeout(2 * SECOND)).await);
    let ticket = stock.claim("ada", 1).await.unwrap();

    let migration = Migration::begin(&cluster, "{boots}").await;
    assert!(matches!(hasty.unwrap().claim("cy", 1).await, Err(StockError::Unavailable { .. })));
    let (claimed, ()) = tokio::join!(stock.claim("bo", 1), finish_soon(migration));
    assert_eq!(claimed.unwrap().number(), 2);
    assert_eq!((stock.claim("ada", 1).await, stock.left().await), (Ok(ticket), Ok(3)));
}

#[tokio::test]
async fn last_hold_that_expires_in_a_move_leaves_the_sale_whole() {
    let cluster = RedisCluster::start().await;
    let stock = RedisStock::builder("boots", 5).servers([cluster.redis()]).timeout(PATIENCE).open().await.unwrap();
    stock.hold("ada", 2, SECOND / 10).await.unwrap();
    let migration = Migration::begin(&cluster, "{boots}").await;
    sleep(SECOND / 5).await;
    stock.claim("bo", 1).await.unwrap();
    migration.finish().await;
    assert_eq!(stock.left().await, Ok(4));
}

#[tokio::test]
async fn backlog_waits_for_the_move_to_end() {
    let cluster = RedisCluster::start().await;
    let rig = Rig::start(&Jobs(cluster.redis(), 0)).await;
    rig.store(0..2).await;
    let migration = Migration::begin(&cluster, "{jobs}").await;
    tokio::join!(rig.store(2..4), finish_soon(migration));
    rig.set_degraded(false);
    assert_eq!(rig.drained().await, [0, 1, 2, 3]);
}
