use std::time::Duration;

use futures_util::future::join_all;
use tower_weir_redis::OpenSaleErrorKind::{Config, Mismatch, Missing, Unavailable};
use tower_weir_redis::RedisStock;
use tower_weir_stock::Stock;
use weir_tests::servers::{PATIENCE, Proxy, RedisServer};

use crate::rig::{SALE_KEY, buyer_at, kind, sale, sell_the_rest, servers, shop};

#[tokio::test]
async fn instances_that_open_together_or_late_fill_the_sale_once() {
    let servers = servers(3).await;
    let shops = join_all((0..8).map(|_| shop(10, &servers))).await;
    let ticket = shops[0].claim("ada", 4).await.unwrap();
    assert_eq!(sell_the_rest(&shops[7]).await, 6);

    let late = shop(10, &servers).await;
    assert_eq!((late.left().await, late.claim("ada", 1).await), (Ok(0), Ok(ticket)));
}

#[tokio::test]
async fn another_total_or_server_list_is_an_error_and_changes_nothing() {
    let servers = servers(3).await;
    let stock = shop(10, &servers[..2]).await;
    let open = |total, places: &[usize]| sale(total, places.iter().map(|&place| servers[place].redis())).open();

    let error = open(11, &[0, 1]).await.unwrap_err();
    assert_eq!(error.kind(), &Mismatch);
    assert!(["10 items", "11 items"].iter().all(|total| error.to_string().contains(total)), "{error}");
    for places in [&[0][..], &[1, 0], &[0, 0], &[0, 1, 2], &[2, 0, 1]] {
        assert_eq!(kind(open(10, places).await), Mismatch, "{places:?}");
    }
    for places in [[0, 2], [2, 1]] {
        assert_eq!(kind(open(10, &places).await), Missing, "{places:?}");
    }
    assert_eq!(servers[2].run::<u64>(&["DBSIZE"]).await, 0);
    assert_eq!(sell_the_rest(&stock).await, 10);
}

#[tokio::test]
async fn servers_of_two_sales_with_one_name_do_not_mix() {
    let servers = servers(4).await;
    shop(10, &servers[..2]).await;
    shop(10, &servers[2..]).await;
    assert_eq!(kind(sale(10, [servers[0].redis(), servers[3].redis()]).open().await), Mismatch);
}

#[tokio::test]
async fn server_listed_twice_is_an_error_that_can_be_mended() {
    let servers = servers(1).await;
    let alias = Proxy::start(servers[0].port()).await;
    let alias = tower_weir_redis::Redis::open(alias.url()).unwrap().with_timeout(PATIENCE);
    assert_eq!(kind(sale(10, [servers[0].redis(), alias]).open().await), Mismatch);
    assert_eq!(sell_the_rest(&shop(10, &servers).await).await, 10);
}

#[tokio::test]
async fn opening_that_died_halfway_is_finished_by_the_next() {
    let servers = servers(2).await;
    shop(10, &servers).await;
    // As it stands between the two seals.
    servers[0].run::<()>(&["HDEL", SALE_KEY, "ready"]).await;
    servers[1].run::<()>(&["HDEL", SALE_KEY, "ready", "roster"]).await;
    assert_eq!(sell_the_rest(&shop(10, &servers).await).await, 10);
}

#[tokio::test]
async fn first_opening_needs_every_server_and_a_later_one_does_not() {
    let servers = servers(2).await;
    servers[0].kill();
    assert_eq!(kind(sale(4, servers.iter().map(RedisServer::redis)).open().await), Unavailable);
    servers[0].restart().await;
    shop(4, &servers).await;

    servers[0].kill();
    assert!(shop(4, &servers).await.claim(&buyer_at(1, 2), 1).await.is_ok());
}

#[tokio::test]
async fn join_never_creates_a_sale() {
    let servers = servers(1).await;
    let join = || sale(3, [servers[0].redis()]).join();
    assert_eq!(kind(join().await), Missing);
    shop(3, &servers).await.claim("ada", 1).await.unwrap();
    assert_eq!(join().await.unwrap().left().await, Ok(2));
}

#[tokio::test]
async fn settings_that_can_lose_a_sale_are_warned_of() {
    let careless = [RedisServer::start_with(&["maxmemory-policy allkeys-lru"]).await];
    let stock = shop(1, &careless).await;
    let expected = ["maxmemory-policy allkeys-lru", "appendonly no", "appendfsync everysec"];
    assert_eq!(stock.warnings().len(), expected.len());
    assert!(stock.warnings().iter().zip(expected).all(|(warning, setting)| warning.contains(setting)));

    assert!(shop(1, &[RedisServer::start_durable().await]).await.warnings().is_empty());

    let hosted = shop(1, &[RedisServer::start_with(&["rename-command CONFIG \"\""]).await]).await;
    assert!(matches!(hosted.warnings(), [only] if only.contains("cannot read the settings")));
}

#[tokio::test]
async fn wrong_settings_are_named() {
    let server = RedisServer::start().await;
    let named = |name: &str| RedisStock::builder(name, 1).servers([server.redis()]);
    for (builder, culprit) in [
        (named(""), "name"),
        (named(&"x".repeat(129)), "name"),
        (sale(RedisStock::MAX_TOTAL + 1, [server.redis()]), "total"),
        (sale(1, []), "servers"),
        (sale(1, vec![server.redis(); 65]), "servers"),
        (named("boots").sold_out_lease(Duration::MAX), "sold_out_lease"),
        (named("boots").timeout(Duration::ZERO), "timeout"),
    ] {
        assert!(matches!(kind(builder.open().await), Config(error) if error.setting() == culprit), "{culprit}");
    }
    let endless = named("boots").timeout(Duration::MAX).sold_out_lease(Duration::ZERO);
    assert_eq!(sell_the_rest(&endless.open().await.unwrap()).await, 1);
}
