//! Items that are added to an open sale, by its instances or by a tool.

use std::collections::HashSet;
use std::time::Instant;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tower_weir_redis::{OpenSaleErrorKind, RedisRestocker, RedisStock};
use tower_weir_stock::{Restocked, Stock, check::MAX_RESTOCKS};
use weir_tests::SECOND;
use weir_tests::servers::{RedisCluster, RedisServer, eventually};
use weir_tests::stock::assert_restock_refused;

use crate::rig::{
    SALE_KEY, SOLD_OUT, assert_unavailable, buyer_at, insist, is_unavailable, kind, proxied_shop, sale, script_calls,
    sell_the_rest, servers, shop,
};

fn tool(server: &RedisServer) -> RedisRestocker {
    RedisRestocker::new(server.redis(), "boots")
}

#[tokio::test]
async fn instance_that_knew_sold_out_sells_as_soon_as_a_restock_returns_and_then_refuses_locally_again() {
    for count in [1, 3] {
        let servers = servers(count).await;
        let stock = sale(0, servers.iter().map(RedisServer::redis)).sold_out_lease(SECOND).open().await.unwrap();
        let buyer = buyer_at(count as u32 - 1, count as u32);
        assert_eq!(stock.claim(&buyer, 1).await, SOLD_OUT);
        assert_eq!(tool(&servers[0]).restock("delivery", 4).await, Ok(Restocked::new(4, false)));
        stock.claim(&buyer, 1).await.unwrap();
        assert_eq!((stock.left().await, stock.total()), (Ok(3), 4));
        assert_eq!(sell_the_rest(&stock).await, 3);

        let (before, started) = (script_calls(&servers).await, Instant::now());
        for id in 0..5000 {
            assert_eq!(stock.claim(&format!("loser-{id}"), 1).await, SOLD_OUT);
        }
        assert!(script_calls(&servers).await - before <= count as u64 * (started.elapsed().as_secs() + 2));
    }
}

#[tokio::test]
async fn restock_whose_reply_was_lost_is_repeated_from_elsewhere_and_waits_for_the_lease_too() {
    let servers = servers(2).await;
    let (stock, proxies) = proxied_shop(0, &servers).await;
    let other = sale(0, servers.iter().map(RedisServer::redis)).sold_out_lease(SECOND).open().await.unwrap();
    assert_eq!(other.claim("ada", 1).await, SOLD_OUT);
    proxies[0].cut_next_reply();
    assert!(is_unavailable(&stock.restock("delivery", 3).await));
    assert_eq!(tool(&servers[0]).restock("delivery", 3).await, Ok(Restocked::new(3, true)));
    assert_eq!(sell_the_rest(&other).await, 3);
}

#[tokio::test]
async fn restock_needs_the_first_server_and_no_other() {
    let servers = [RedisServer::start_durable().await, RedisServer::start_durable().await];
    let stock = shop(2, &servers).await;
    servers[1].kill();
    assert_eq!(stock.restock("first", 3).await, Ok(Restocked::new(5, false)));
    servers[1].restart().await;

    servers[0].kill();
    assert_unavailable(stock.restock("second", 4).await, &servers[0].address());
    assert_unavailable(tool(&servers[0]).restock("second", 4).await, &servers[0].address());
    servers[0].restart().await;
    assert_eq!(insist(|| stock.restock("first", 3)).await, Ok(Restocked::new(5, true)));
    assert_eq!(stock.restock("second", 4).await, Ok(Restocked::new(9, false)));
    assert_eq!(sell_the_rest(&stock).await, 9);
}

#[tokio::test]
async fn restarted_instance_gives_the_original_total_and_finds_the_restock() {
    let servers = servers(2).await;
    let stock = shop(3, &servers).await;
    stock.claim("ada", 3).await.unwrap();
    stock.restock("delivery", 10).await.unwrap();

    let restarted = shop(3, &servers).await;
    assert_eq!(restarted.total(), 13);
    assert_eq!(kind(sale(13, servers.iter().map(RedisServer::redis)).open().await), OpenSaleErrorKind::Mismatch);
    assert_eq!(restarted.restock("delivery", 10).await, Ok(Restocked::new(13, true)));
    assert_eq!(sell_the_rest(&restarted).await, 10);
}

#[tokio::test]
async fn restocks_that_every_instance_makes_at_once_during_a_rush_count_once() {
    let servers = servers(3).await;
    let shops = &join_all((0..3).map(|_| shop(10, &servers))).await;
    let buy = |id: usize| async move { shops[id % 3].claim(&id.to_string(), 1).await };
    let rush = stream::iter(0..300).map(buy).buffer_unordered(8).collect::<Vec<_>>();
    let copies = (0..24).map(|copy| async move { shops[copy % 3].restock(&(copy / 3).to_string(), 25).await.unwrap() });
    let (answers, restocks) = tokio::join!(rush, join_all(copies));

    assert_eq!(restocks.iter().filter(|restock| !restock.is_repeat()).count(), 8);
    assert!(answers.iter().all(|answer| answer.is_ok() || *answer == SOLD_OUT), "{answers:?}");
    let numbers: HashSet<_> = answers.iter().flatten().map(|ticket| ticket.number()).collect();
    assert_eq!(numbers.len() + sell_the_rest(&shops[0]).await, 10 + 8 * 25);
}

#[tokio::test]
async fn rival_restocks_cannot_pass_the_largest_total_together() {
    let servers = servers(2).await;
    let shops = join_all((0..4).map(|_| shop(RedisStock::MAX_TOTAL - 5, &servers))).await;
    let answers = join_all(shops.iter().zip(["a", "b", "c", "d"]).map(|(shop, id)| shop.restock(id, 3))).await;
    assert_eq!(answers.iter().flatten().count(), 1, "{answers:?}");
    assert_eq!(shops[0].left().await, Ok(RedisStock::MAX_TOTAL - 2));
}

#[tokio::test]
async fn sale_at_its_last_restock_still_knows_the_earlier_ones() {
    let servers = servers(1).await;
    let stock = shop(0, &servers).await;
    servers[0].run::<()>(&["HSET", SALE_KEY, "restocks", &(MAX_RESTOCKS - 1).to_string()]).await;
    stock.restock("last", 1).await.unwrap();
    assert_restock_refused(stock.restock("one more", 1).await, "100000 restocks");
    assert_eq!(stock.restock("last", 1).await, Ok(Restocked::new(1, true)));
}

#[tokio::test]
async fn tool_writes_nothing_without_the_first_server_of_an_open_sale() {
    let servers = servers(2).await;
    assert_restock_refused(tool(&servers[0]).restock("delivery", 1).await, "no such sale");
    assert_eq!(servers[0].run::<u64>(&["DBSIZE"]).await, 0);

    let stock = shop(4, &servers).await;
    assert_restock_refused(tool(&servers[1]).restock("delivery", 1).await, "server 2 of 2");
    servers[0].run::<()>(&["HSET", SALE_KEY, "format", "200"]).await;
    assert_restock_refused(tool(&servers[0]).restock("delivery", 1).await, "newer format");
    servers[0].run::<()>(&["HDEL", SALE_KEY, "format"]).await;
    assert_eq!(sell_the_rest(&stock).await, 4);
}

#[tokio::test]
async fn restock_that_a_full_server_refused_can_be_repeated() {
    let servers = servers(1).await;
    let stock = shop(1, &servers).await;
    servers[0].run::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    assert_unavailable(stock.restock("delivery", 2).await, "OOM");
    servers[0].run::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    assert_eq!(stock.restock("delivery", 2).await, Ok(Restocked::new(3, false)));
}

#[tokio::test]
async fn tool_waits_for_replicas() {
    let servers = servers(1).await;
    shop(1, &servers).await;
    let careful = RedisRestocker::new(servers[0].redis().with_timeout(SECOND), "boots").wait_for_replicas(1);
    assert!(is_unavailable(&careful.restock("delivery", 2).await));
    let replica = servers[0].start_replica(&[]).await;
    eventually("the restock", || async { careful.restock("delivery", 2).await.ok() }).await;
    assert_eq!(replica.run::<u64>(&["HGET", SALE_KEY, "left"]).await, 3);
}

#[tokio::test]
async fn sale_on_a_cluster_is_restocked() {
    let cluster = RedisCluster::start().await;
    let stock = sale(2, [cluster.redis()]).open().await.unwrap();
    assert_eq!(stock.claim("ada", 2).await.map(|ticket| ticket.number()), Ok(1));
    assert_eq!(stock.claim("bo", 1).await, SOLD_OUT);
    for is_repeat in [false, true] {
        let answer = RedisRestocker::new(cluster.redis(), "boots").restock("{delivery}", 3).await;
        assert_eq!(answer, Ok(Restocked::new(5, is_repeat)));
    }
    assert_eq!(sell_the_rest(&stock).await, 3);
}
