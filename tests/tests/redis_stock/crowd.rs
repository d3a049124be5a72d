//! Many buyers and several instances, on healthy servers.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tower_weir_stock::{Stock, StockError};
use weir_tests::servers::RedisServer;

use crate::rig::{SOLD_OUT, buyer_at, buyers_at, sale, script_calls, sell_the_rest, servers, shop};

#[tokio::test]
async fn buyers_who_ask_every_instance_at_once_get_one_answer_and_exactly_the_stock() {
    let servers = servers(4).await;
    let shops = &join_all((0..3).map(|_| shop(301, &servers))).await;
    let ask_all = |id: u32| async move {
        let buyer = id.to_string();
        let answers = join_all(shops.iter().map(|shop| shop.claim(&buyer, 1))).await;
        assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
        answers[0].clone()
    };
    let answers: Vec<_> = stream::iter(0..1000).map(ask_all).buffer_unordered(64).collect().await;
    let numbers: HashSet<_> = answers.iter().flatten().map(|ticket| ticket.number()).collect();
    assert_eq!(numbers.len(), 301);
    assert_eq!(answers.iter().filter(|answer| **answer == SOLD_OUT).count(), 699);
}

#[tokio::test]
async fn as_many_buyers_as_items_all_win_though_they_share_one_home() {
    let servers = servers(4).await;
    let shops = [shop(200, &servers).await, shop(200, &servers).await];
    let buyers: Vec<_> = buyers_at(2, 4).take(200).collect();
    let answers = join_all(buyers.iter().zip(shops.iter().cycle()).map(|(buyer, shop)| shop.claim(buyer, 1))).await;
    assert!(answers.iter().all(Result::is_ok), "{answers:?}");
    assert_eq!(shops[0].claim("late", 1).await, SOLD_OUT);
}

#[tokio::test]
async fn rivals_for_the_whole_stock_do_not_starve_each_other() {
    let servers = servers(3).await;
    let shops = join_all((0..3).map(|_| shop(9, &servers))).await;
    let buyers = [0, 1, 2].map(|place| buyer_at(place, 3));
    let answers = join_all(shops.iter().zip(&buyers).map(|(shop, buyer)| shop.claim(buyer, 9))).await;
    assert_eq!(answers.iter().flatten().count(), 1, "{answers:?}");
    assert!(answers.iter().all(|answer| matches!(answer, Ok(_) | Err(StockError::SoldOut { .. }))), "{answers:?}");
}

#[tokio::test]
async fn sold_out_crowd_is_answered_locally_and_winners_still_get_their_tickets() {
    let (servers, lease) = (servers(2).await, Duration::from_secs(1));
    // More than one page of winners on each server.
    let seller = &shop(4500, &servers).await;
    let claim = |id: u32| async move { seller.claim(&id.to_string(), 1).await.unwrap() };
    let tickets: Vec<_> = stream::iter(0..4500).map(claim).buffered(64).collect().await;

    let other = sale(4500, servers.iter().map(RedisServer::redis)).sold_out_lease(lease).open().await.unwrap();
    assert_eq!(other.claim("first loser", 1).await, SOLD_OUT);
    let (before, started) = (script_calls(&servers).await, Instant::now());
    for id in 0..20_000 {
        assert_eq!(other.claim(&format!("loser-{id}"), 1).await, SOLD_OUT);
    }
    let surveys = started.elapsed().as_secs() + 2;
    assert!(script_calls(&servers).await - before <= 2 * surveys);

    let other = &other;
    let again = |id: u32| async move { other.claim(&id.to_string(), 1).await.unwrap() };
    assert_eq!(stream::iter(0..4500).map(again).buffered(64).collect::<Vec<_>>().await, tickets);
}

#[tokio::test]
async fn looking_up_tickets_renews_a_sold_out_lease_that_has_ended() {
    let (servers, lease) = (servers(1).await, Duration::from_secs(1));
    let stock = sale(1, [servers[0].redis()]).sold_out_lease(lease).open().await.unwrap();
    let ticket = shop(1, &servers).await.claim("ada", 1).await.unwrap();
    assert_eq!(stock.left().await, Ok(0));
    tokio::time::sleep(lease).await;

    let (before, started) = (script_calls(&servers).await, Instant::now());
    for id in 0..1000 {
        assert_eq!(stock.ticket(&format!("loser-{id}")).await, Ok(None));
    }
    assert!(script_calls(&servers).await - before <= started.elapsed().as_secs() + 2);
    assert_eq!(stock.ticket("ada").await, Ok(Some(ticket)));
}

#[tokio::test]
async fn no_instance_says_sold_out_after_a_release_or_to_its_next_winner() {
    let servers = servers(3).await;
    let shops = [shop(1, &servers).await, shop(1, &servers).await];
    let mut owner = String::from("first");
    let mut ticket = shops[0].claim(&owner, 1).await.unwrap();
    for round in 0..8 {
        for shop in &shops {
            assert_eq!(shop.claim("loser", 1).await, SOLD_OUT);
        }
        assert_eq!(shops[0].release(&owner, ticket.number()).await, Ok(true));
        owner = format!("next-{round}");
        ticket = shops[round % 2].claim(&owner, 1).await.unwrap();
        assert_eq!(shops[1 - round % 2].claim(&owner, 1).await, Ok(ticket));
    }
}

#[tokio::test]
async fn item_is_not_resold_while_another_instance_still_says_sold_out() {
    let servers = servers(1).await;
    let seller = shop(1, &servers).await;
    let other = sale(1, [servers[0].redis()]).sold_out_lease(Duration::from_secs(1)).open().await.unwrap();
    let number = seller.claim("ada", 1).await.unwrap().number();
    assert_eq!(other.claim("bo", 1).await, SOLD_OUT);

    // Bo races the release, which has not yet returned.
    let (released, ()) = tokio::join!(biased; seller.release("ada", number), async {
        let ticket = seller.claim("bo", 1).await.unwrap();
        assert_eq!(other.claim("bo", 1).await, Ok(ticket));
    });
    assert_eq!(released, Ok(true));
}

#[tokio::test]
async fn holds_that_expire_together_all_come_back() {
    let (servers, time) = (servers(2).await, Duration::from_millis(500));
    let stock = &shop(1000, &servers).await;
    join_all((0..1000).map(|id| async move { stock.hold(&id.to_string(), 1, time).await.unwrap() })).await;
    tokio::time::sleep(time).await;
    assert_eq!(stock.left().await, Ok(1000));
    assert_eq!(stock.claim("ada", 999).await.unwrap().quantity(), 999);
    assert_eq!(sell_the_rest(stock).await, 1);
}

#[tokio::test]
async fn list_of_winners_forgets_tickets_that_ended() {
    let servers = servers(1).await;
    let stock = &shop(1500, &servers).await;
    let buyers: Vec<_> = (0..1500).map(|id| id.to_string()).collect();
    let tickets = join_all(buyers.iter().map(|buyer| stock.claim(buyer, 1))).await;
    assert_eq!(stock.claim("loser", 1).await, SOLD_OUT);
    join_all(buyers.iter().zip(tickets).map(|(buyer, ticket)| stock.release(buyer, ticket.unwrap().number()))).await;
    let all = stock.claim("ada", 1500).await;
    assert_eq!(stock.claim("loser", 1).await, SOLD_OUT);

    let before = script_calls(&servers).await;
    assert!(join_all(buyers.iter().map(|buyer| stock.claim(buyer, 1))).await.iter().all(|answer| *answer == SOLD_OUT));
    assert!(script_calls(&servers).await - before < 750);
    assert_eq!(stock.claim("ada", 1).await, all);
}
