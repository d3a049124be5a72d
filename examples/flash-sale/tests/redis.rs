//! Several instances of the real binary, on real Redis servers.

#[path = "../../harness.rs"]
mod harness;

use std::collections::BTreeSet;
use std::thread;

use harness::{Reply, Server, assert_fails_naming, assert_succeeds_printing, eventually};
use weir_tests::servers::{Port, RedisServer};

/// The first answer that is not "try again".
fn buy(shop: &Server, buyer: &str) -> Reply {
    eventually("an answer", || {
        Some(shop.send_as(buyer, "POST /buy")).filter(|reply| ![429, 503].contains(&reply.status))
    })
}

#[tokio::test]
async fn instances_sell_one_stock_and_a_late_one_knows_the_winners() {
    let redis = [RedisServer::start().await, RedisServer::start().await];
    let flags = ["--stock", "10", "--sale", "boots", "--redis", &redis[0].url(), "--redis", &redis[1].url()];
    let shops = &[Server::start(&flags), Server::start(&flags)];
    let replies: Vec<_> = thread::scope(|scope| {
        let buyers: Vec<_> = (0..40).map(|id| scope.spawn(move || buy(&shops[id % 2], &id.to_string()))).collect();
        buyers.into_iter().map(|buyer| buyer.join().unwrap()).collect()
    });
    let tickets: BTreeSet<_> = replies.iter().filter(|reply| reply.status == 200).map(|reply| &reply.body).collect();
    assert_eq!((tickets.len(), replies.iter().filter(|reply| reply.status == 410).count()), (10, 30));

    let late = Server::start(&flags);
    assert_eq!(late.send("GET /stock", &[], "").body, r#"{"left":0,"total":10}"#);
    for (id, first) in replies.iter().enumerate() {
        assert_eq!(buy(&late, &id.to_string()).body, first.body);
    }
}

#[tokio::test]
async fn instances_share_a_buyers_tries() {
    assert_tries_are_shared(&[]).await;
}

#[tokio::test]
async fn instance_under_a_policy_shares_them_too() {
    assert_tries_are_shared(&["--policy", "policy.toml"]).await;
}

async fn assert_tries_are_shared(flags_of_second: &[&str]) {
    let redis = RedisServer::start().await;
    let flags = ["--redis", &redis.url()];
    let shops = [Server::start(&flags), Server::start(&[&flags, flags_of_second].concat())];
    // On a busy machine a call to the store can run late, and the instance then counts alone. So several may try.
    let mut buyers = 0..;
    eventually("a third try is refused by an instance that saw neither of the others", || {
        let buyer = buyers.next()?.to_string();
        ([0, 0, 1].map(|shop| shops[shop].send_as(&buyer, "POST /buy").status) == [200, 200, 429]).then_some(())
    });
}

#[tokio::test]
async fn shop_refuses_once_its_redis_has_come_back_empty() {
    let redis = RedisServer::start().await;
    let shop = Server::start(&["--redis", &redis.url()]);
    assert_eq!(buy(&shop, "ada").status, 200);
    redis.restart().await;
    for buyer in ["bo", "cy", "di"] {
        let reply = shop.send_as(buyer, "POST /buy");
        assert_eq!((reply.status, reply.header("retry-after")), (503, Some("1")));
    }
    assert_eq!(shop.send("GET /stock", &[], "").status, 503);
}

#[tokio::test]
async fn another_stock_needs_another_sale() {
    let redis = RedisServer::start().await;
    let url = &redis.url();
    let _first = Server::start(&["--stock", "10", "--redis", url]);
    assert_fails_naming(&["serve", "--listen", "127.0.0.1:0", "--stock", "11", "--redis", url], "10 items");
    assert_eq!(buy(&Server::start(&["--stock", "0", "--sale", "hats", "--redis", url]), "ada").status, 410);
}

#[tokio::test]
async fn restock_reaches_running_and_restarted_instances_and_counts_once_for_each_id() {
    let redis = [RedisServer::start().await, RedisServer::start().await];
    let sale = ["--sale", "boots", "--redis", &redis[0].url(), "--redis", &redis[1].url()];
    let start = || Server::start(&[&sale[..], &["--stock", "0"]].concat());
    let restock =
        |flags: &[&str], rest: &[&str], said| assert_succeeds_printing(&[&["restock"], flags, rest].concat(), &[said]);
    let shop = start();
    assert_eq!(buy(&shop, "ada").status, 410);

    restock(&sale, &["2"], "total of 2");
    restock(&sale[..4], &["2"], "total of 4");
    restock(&sale, &["--id", "lorry", "3"], r#""lorry" added 3"#);
    restock(&sale, &["--id", "lorry", "3"], "had already added 3");
    assert_eq!(buy(&shop, "ada").status, 200);
    for shop in [shop, start()] {
        assert_eq!(shop.send("GET /stock", &[], "").body, r#"{"left":6,"total":7}"#);
    }
}

#[tokio::test]
async fn bad_restock_is_explained_and_adds_nothing() {
    let redis = RedisServer::start().await;
    let url = &redis.url();
    assert_fails_naming(&["restock", "--redis", url, "5"], "no such sale");
    let shop = Server::start(&["--stock", "3", "--redis", url]);
    for (items, culprit) in [("0", "at least 1"), ("-1", "<N>"), ("many", "<N>"), ("1000000000", "room for")] {
        assert_fails_naming(&["restock", "--redis", url, items], culprit);
    }
    assert_fails_naming(&["restock", "5"], "--redis");
    assert_fails_naming(&["restock", "--redis", "not a url", "5"], "--redis");
    assert_eq!(shop.send("GET /stock", &[], "").body, r#"{"left":3,"total":3}"#);
}

#[test]
fn restock_without_an_answer_gives_the_id_to_repeat_it_with() {
    let closed = Port::reserve();
    assert_fails_naming(&["restock", "--redis", &format!("redis://127.0.0.1:{}", closed.number()), "5"], "with --id");
}
