//! Tickets through a change of primary.

use std::collections::HashMap;

use futures_util::future::join_all;
use tokio::time::sleep;
use tower_weir_redis::RedisStock;
use tower_weir_stock::Stock;
use weir_tests::servers::{RedisSentinel, RedisServer, eventually};
use weir_tests::{MILLISECOND, SECOND};

use crate::rig::{assert_unavailable, insist, sale};

/// An instance that waits for one replica, and not for long.
async fn careful(redis: tower_weir_redis::Redis) -> RedisStock {
    let builder = sale(100_000, [redis.with_timeout(SECOND)]).wait_for_replicas(1);
    eventually("the sale opens", || async { builder.clone().open().await.ok() }).await
}

/// Sells throughout `failover`, and then looks for every ticket on the new primary.
async fn no_ticket_is_lost(watched: &RedisSentinel, failover: impl Future<Output = ()>) {
    let stock = careful(watched.redis()).await;
    let mut tickets = vec![("first".to_owned(), insist(|| stock.claim("first", 1)).await.unwrap())];
    watched.ready().await;
    let sell = async {
        for buyer in (0..50_000).map(|id| format!("buyer-{id}")) {
            if let Ok(ticket) = stock.claim(&buyer, 1).await {
                tickets.push((buyer, ticket));
            }
            sleep(5 * MILLISECOND).await;
        }
    };
    let promoted = async {
        failover.await;
        // A promotion closes every client's socket, so the question itself can fail.
        eventually("a promotion", || async {
            let info: String = watched.replica.try_run(&["INFO", "replication"]).await.ok()?;
            info.contains("role:master").then_some(())
        })
        .await;
        sleep(2 * SECOND).await;
    };
    tokio::select! { () = sell => panic!("no failover"), () = promoted => {} }

    let after = sale(100_000, [watched.replica.redis()]).join().await.unwrap();
    for (buyer, ticket) in tickets {
        assert_eq!(after.ticket(&buyer).await, Ok(Some(ticket)));
    }
}

#[tokio::test]
async fn planned_failover_loses_no_ticket_that_waited_for_the_replica() {
    let watched = RedisSentinel::start().await;
    no_ticket_is_lost(&watched, watched.promote_replica()).await;
}

#[tokio::test]
async fn killed_primary_loses_no_ticket_that_waited_for_the_replica() {
    let watched = RedisSentinel::start().await;
    let crash = async {
        sleep(SECOND / 2).await;
        watched.crash_primary().await;
    };
    no_ticket_is_lost(&watched, crash).await;
}

#[tokio::test]
async fn ticket_is_withheld_until_the_replica_has_it() {
    let primary = RedisServer::start().await;
    let replica = primary.start_replica(&[]).await;
    let (stock, other) = (careful(primary.redis()).await, careful(primary.redis()).await);
    replica.freeze();
    // The signal takes a moment to act.
    eventually("the replica stops", || async { stock.left().await.err() }).await;
    let buyers: Vec<String> = (0..50).map(|id| format!("buyer-{id}")).collect();
    for answer in join_all(buyers.iter().map(|buyer| stock.claim(buyer, 1))).await {
        assert_unavailable(answer, "Redis at");
    }
    eventually("a repeated claim names the setting", || async {
        other.claim(&buyers[0], 1).await.unwrap_err().to_string().contains("wait_for_replicas is 1").then_some(())
    })
    .await;

    replica.thaw();
    for buyer in &buyers {
        insist(|| stock.claim(buyer, 1)).await.unwrap();
    }
    assert_eq!(insist(|| stock.left()).await, Ok(100_000 - 50));
}

#[tokio::test]
async fn claim_made_during_a_promotion_goes_to_the_new_primary() {
    let watched = RedisSentinel::start().await;
    let stock = sale(3, [watched.redis()]).open().await.unwrap();
    stock.claim("ada", 1).await.unwrap();
    watched.replicated().await;
    watched.ready().await;

    // A slow replica keeps the promotion open while the claim is made.
    watched.replica.freeze();
    watched.sentinel.run::<()>(&["SENTINEL", "FAILOVER", RedisSentinel::SERVICE]).await;
    eventually("the promotion is ordered", || async {
        let view: HashMap<String, String> = watched.sentinel.run(&["SENTINEL", "MASTER", RedisSentinel::SERVICE]).await;
        (view.get("failover-state")? == "wait_promotion").then_some(())
    })
    .await;
    sleep(SECOND / 2).await;
    let thaw = async {
        sleep(SECOND / 5).await;
        watched.replica.thaw();
    };
    let (ticket, ()) = tokio::join!(stock.claim("bo", 1), thaw);
    assert_eq!(watched.replica.info("role").await.unwrap(), "master");
    assert!(!watched.primary.run::<bool>(&["HEXISTS", crate::rig::SALE_KEY, "b:bo"]).await);
    assert_eq!((stock.ticket("bo").await, stock.left().await), (Ok(Some(ticket.unwrap())), Ok(1)));
}
