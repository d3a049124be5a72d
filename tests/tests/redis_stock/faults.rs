//! Servers that die, forget, stall, fill up or lose their replies.

use std::cell::Cell;
use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tower_weir_redis::{OpenSaleErrorKind, RedisStock};
use tower_weir_stock::Stock;
use weir_tests::servers::{PATIENCE, Proxy, RedisSentinel, RedisServer, eventually};

use crate::rig::{
    SALE_KEY, SOLD_OUT, assert_unavailable, buyer_at, buyers_at, insist, is_unavailable, proxied_shop, sale,
    sell_the_rest, servers, shop,
};

#[tokio::test]
async fn shop_whose_server_comes_back_empty_refuses() {
    let servers = servers(1).await;
    let stock = shop(5, &servers).await;
    stock.claim("ada", 1).await.unwrap();
    servers[0].restart().await;
    // This one may still meet the old socket.
    assert!(is_unavailable(&stock.left().await));
    assert_unavailable(stock.claim("bo", 1).await, "lost the sale");
    assert_eq!(sale(5, [servers[0].redis()]).join().await.unwrap_err().kind(), &OpenSaleErrorKind::Missing);

    // Nothing tells a new instance of the old sale, but the running shop takes no part in the new one.
    shop(5, &servers).await;
    assert_unavailable(stock.claim("ada", 1).await, "lost the sale");
}

#[tokio::test]
async fn late_instance_does_not_refill_the_one_server_that_came_back_empty() {
    let servers = servers(2).await;
    shop(4, &servers).await.claim("ada", 4).await.unwrap();
    servers[0].restart().await;
    let late = sale(4, servers.iter().map(RedisServer::redis)).open().await;
    let error = late.unwrap_err();
    assert!(error.kind() == &OpenSaleErrorKind::Missing && error.to_string().contains(&servers[0].address()));
    assert_eq!(servers[0].run::<u64>(&["DBSIZE"]).await, 0);
}

#[tokio::test]
async fn dead_server_means_try_again_and_its_winner_gets_no_second_ticket() {
    let servers = [RedisServer::start().await, RedisServer::start().await, RedisServer::start_durable().await];
    let stock = shop(9, &servers).await;
    let winner = buyer_at(2, 3);
    let ticket = stock.claim(&winner, 1).await.unwrap();
    servers[2].kill();
    assert_unavailable(stock.claim(&winner, 1).await, &servers[2].address());

    let buyers: Vec<_> = buyers_at(0, 3).take(7).collect();
    let within_reach = join_all(buyers[..6].iter().map(|buyer| stock.claim(buyer, 1))).await;
    assert!(within_reach.iter().all(Result::is_ok), "{within_reach:?}");
    assert_unavailable(stock.claim(&buyers[6], 1).await, &servers[2].address());
    assert_eq!(stock.claim(&buyers[0], 1).await, within_reach[0]);
    assert!(is_unavailable(&stock.left().await));

    servers[2].restart().await;
    assert_eq!(insist(|| stock.claim(&winner, 1)).await, Ok(ticket));
    assert_eq!(sell_the_rest(&stock).await, 2);
}

#[tokio::test]
async fn server_that_comes_back_from_an_old_snapshot_halts_for_every_instance() {
    let servers = servers(1).await;
    let stock = shop(2, &servers).await;
    servers[0].run::<()>(&["SAVE"]).await;
    stock.claim("ada", 2).await.unwrap();
    servers[0].restart().await;
    servers[0].run::<()>(&["DBSIZE"]).await;
    assert!(is_unavailable(&stock.left().await));
    assert_unavailable(stock.claim("bo", 1).await, "lost writes");
    assert_unavailable(shop(2, &servers).await.claim("bo", 1).await, "lost writes");
}

#[tokio::test]
async fn sale_goes_on_after_a_failover_that_lost_nothing() {
    let watched = RedisSentinel::start().await;
    let stock = sale(3, [watched.redis()]).open().await.unwrap();
    let ticket = stock.claim("ada", 1).await.unwrap();
    watched.fail_over().await;
    assert_eq!(insist(|| stock.claim("ada", 1)).await, Ok(ticket));
    assert_eq!(sell_the_rest(&stock).await, 2);
}

#[tokio::test]
async fn evicted_list_of_winners_is_not_read_as_no_winners() {
    let servers = servers(1).await;
    shop(1, &servers).await.claim("ada", 1).await.unwrap();
    servers[0].run::<()>(&["DEL", "weir:stock:1:{boots}:winners"]).await;
    assert_unavailable(shop(1, &servers).await.claim("ada", 1).await, "lost writes");
}

#[tokio::test]
async fn claims_that_waited_in_a_stopped_server_give_one_ticket() {
    let servers = servers(2).await;
    let patient = shop(4, &servers).await;
    let hasty = [servers[0].redis(), servers[1].redis().with_timeout(Duration::from_millis(500))];
    let join = || async { sale(4, hasty.clone()).join().await.ok() };
    let stock = eventually("the instance joins", join).await;
    insist(|| stock.left()).await.unwrap();

    servers[1].freeze();
    let (stalled, others) = (buyer_at(1, 2), buyers_at(0, 2).take(3).collect::<Vec<_>>());
    assert_unavailable(stock.claim(&stalled, 1).await, "no answer within");
    let retries = join_all((0..20).map(|_| stock.claim(&stalled, 1))).await;
    let spared = retries.iter().flat_map(|retry| retry.as_ref().err()).filter(|e| e.to_string().contains("stopped"));
    assert_eq!(spared.count(), 19, "only one call waits for a silent server");
    for buyer in &others[..2] {
        stock.claim(buyer, 1).await.unwrap();
    }
    assert!(is_unavailable(&stock.claim(&others[2], 1).await));

    servers[1].thaw();
    let ticket = insist(|| stock.claim(&stalled, 1)).await;
    assert_eq!(patient.claim(&stalled, 1).await, ticket);
    assert_eq!(sell_the_rest(&patient).await, 1);
}

/// Whether a claim fails at once while another waits for the server.
async fn spares_a_second_buyer(stock: &RedisStock) -> bool {
    let waiting = stock.claim("ada", 1);
    let second = stock.claim("bob", 1);
    tokio::select! {
        biased;
        _ = waiting => false,
        answer = second => answer.is_err_and(|error| error.to_string().contains("stopped answering")),
    }
}

#[tokio::test]
async fn a_server_stays_silent_when_reconnecting_gets_no_answer() {
    let server = RedisServer::start().await;
    // Longer than an attempt to connect, so that the attempt ends first.
    let redis = server.redis().with_timeout(Duration::from_secs(4));
    let stock = eventually("the sale opens", || async { sale(4, [redis.clone()]).open().await.ok() }).await;
    server.freeze();
    let reconnect = || async { stock.claim("ada", 1).await.err().filter(|e| e.to_string().contains("cannot connect")) };
    eventually("an attempt to connect ends", reconnect).await;
    assert!(spares_a_second_buyer(&stock).await);
}

#[tokio::test]
async fn silence_is_noticed_with_a_shorter_timeout_than_the_servers() {
    let server = RedisServer::start().await;
    let stock = sale(4, [server.redis()]).timeout(Duration::from_millis(500)).open().await.unwrap();
    server.freeze();
    let own_timeout = || async { stock.claim("ada", 1).await.err().filter(|e| e.to_string().contains("within 450ms")) };
    eventually("the server times out", own_timeout).await;
    assert!(spares_a_second_buyer(&stock).await);
}

#[tokio::test]
async fn calls_whose_replies_were_cut_off_take_effect_once() {
    let servers = servers(1).await;
    let (stock, proxies) = proxied_shop(3, &servers).await;
    proxies[0].cut_next_reply();
    assert!(is_unavailable(&stock.hold("ada", 2, PATIENCE).await));
    assert_eq!(stock.left().await, Ok(1));
    let number = stock.hold("ada", 2, PATIENCE).await.unwrap().number();

    proxies[0].cut_next_reply();
    assert!(is_unavailable(&stock.confirm("ada", number).await));
    assert_eq!(stock.ticket("ada").await.unwrap().unwrap().expires_in(), None);

    proxies[0].cut_next_reply();
    assert!(is_unavailable(&stock.release("ada", number).await));
    assert_eq!(stock.release("ada", number).await, Ok(false));
    assert_eq!(sell_the_rest(&stock).await, 3);
}

#[tokio::test]
async fn items_that_a_dead_instance_left_between_servers_are_sold() {
    for finder in 0..3 {
        let servers = servers(3).await;
        let stock = shop(3, &servers).await;
        // What the first server stores once it has sent its item to the second.
        servers[0].run::<()>(&["HSET", SALE_KEY, "left", "0", "sent:1", "1"]).await;
        assert_eq!(stock.left().await, Ok(3));
        assert_eq!(stock.claim(&buyer_at(finder, 3), 3).await.unwrap().quantity(), 3);
        assert_eq!(stock.claim("late", 1).await, SOLD_OUT);
    }
}

#[tokio::test]
async fn lost_replies_retries_releases_and_expiries_neither_make_nor_lose_an_item() {
    const TOTAL: u64 = 60;
    let servers = servers(3).await;
    let instances = &[proxied_shop(TOTAL, &servers).await, proxied_shop(TOTAL, &servers).await];
    let seed = &Cell::new(7);
    let pick = |below: usize| fastrand::Rng::with_seed(seed.replace(seed.get() + 1)).usize(..below);
    let unlucky_shop = &|| {
        let (stock, proxies) = &instances[pick(2)];
        if pick(12) == 0 {
            proxies[pick(3)].cut_next_reply();
        }
        stock
    };
    // Most buyers share a home, so that items keep moving.
    let buyers: Vec<_> = buyers_at(0, 3).take(150).chain(buyers_at(1, 3).take(30)).collect();
    let visit = |(turn, buyer): (usize, &String)| {
        let buyer = buyer.clone();
        async move {
            if turn % 4 == 0 {
                let _abandoned = unlucky_shop().hold(&buyer, 1, Duration::from_millis(20)).await;
                return None;
            }
            let claim = || insist(|| unlucky_shop().claim(&buyer, 1 + turn as u64 % 2));
            let ticket = claim().await.ok()?;
            assert_eq!(claim().await, Ok(ticket));
            if turn % 3 == 0 {
                insist(|| unlucky_shop().release(&buyer, ticket.number())).await.unwrap();
                return None;
            }
            Some(ticket)
        }
    };
    let kept: Vec<_> = stream::iter(buyers.iter().enumerate()).map(visit).buffered(8).collect().await;
    assert!(instances.iter().flat_map(|(_, proxies)| proxies).map(Proxy::replies_cut).sum::<u64>() > 5);

    let auditor = shop(TOTAL, &servers).await;
    for (buyer, kept) in buyers.iter().zip(&kept) {
        let settled = || async { auditor.ticket(buyer).await.ok().filter(|ticket| ticket == kept) };
        eventually("the buyer has what they were told", settled).await;
    }
    let numbers: HashSet<_> = kept.iter().flatten().map(|ticket| ticket.number()).collect();
    assert_eq!(numbers.len(), kept.iter().flatten().count());
    let sold: u64 = kept.iter().flatten().map(|ticket| ticket.quantity()).sum();
    assert_eq!(sold + sell_the_rest(&auditor).await as u64, TOTAL);
}

#[tokio::test]
async fn server_out_of_memory_sells_nothing_and_still_serves_winners_and_releases() {
    let servers = servers(1).await;
    let stock = shop(3, &servers).await;
    let (ada, bo) = (stock.claim("ada", 1).await.unwrap(), stock.claim("bo", 1).await.unwrap());
    servers[0].run::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    assert_unavailable(stock.claim("cy", 1).await, "OOM");
    assert_eq!((stock.claim("ada", 1).await, stock.ticket("cy").await), (Ok(ada), Ok(None)));
    assert_eq!(stock.release("bo", bo.number()).await, Ok(true));

    servers[0].run::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    assert_eq!(sell_the_rest(&stock).await, 2);
    servers[0].run::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    assert_eq!(shop(3, &servers).await.claim("cy", 1).await, SOLD_OUT);
}

#[tokio::test]
async fn flushed_scripts_are_sent_again() {
    let servers = servers(1).await;
    let stock = shop(2, &servers).await;
    let ticket = stock.claim("ada", 1).await;
    servers[0].run::<()>(&["SCRIPT", "FLUSH"]).await;
    assert_eq!(stock.claim("ada", 1).await, ticket);
}
