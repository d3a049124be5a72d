//! What involves other processes: stores, overrides, a client's throttle, and a waiting room.

use std::convert::Infallible;

use http::Response;
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::chain::OutboundLayer;
use tower_weir::{ConcurrencyLimitLayer, Quota, RateLimitLayer, key};
use tower_weir_redis::RedisLimits;
use weir_tests::room::{arrive, room};
use weir_tests::servers::{Port, RedisServer};
use weir_tests::{MILLISECOND, SECOND, get};

use crate::rig::{Operator, Server, console, part, send};

const USERS: &str = "api.rate_limit.users";
const STREAMS: &str = "api.concurrency_limit.streams";

#[tokio::test]
async fn page_shows_the_fleets_slots_and_overrides_and_a_store_that_fails() {
    let (redis, port) = (RedisServer::start().await, Port::reserve());
    let instance = || {
        let store = RedisLimits::new(redis.redis());
        let users =
            RateLimitLayer::builder().name("users").key(key::header("x-user")).quota(Quota::exact(5, 3600 * SECOND));
        let streams = ConcurrencyLimitLayer::builder().name("streams").limit(10).store(store.clone());
        (
            users.store(store).store_timeout(5 * SECOND).share_overrides().build().unwrap(),
            streams.store_timeout(5 * SECOND).build().unwrap(),
        )
    };
    let [(users, streams), (other_users, other_streams)] = [instance(), instance()];
    let server = Server::start(&port, console().layer("api", &users).layer("api", &streams));
    let page = &mut Operator::at(&port).await;

    for _ in 0..3 {
        let streams = other_streams.clone();
        tokio::spawn(async move { send(streams, 1, &[("x-takes-ms", "600000")]).await });
    }
    page.sees(&part(STREAMS, ".entry.fleet"), &["In the fleet", "3"]).await;
    page.sees(&part(STREAMS, ".entry.load"), &["In flight here", "0"]).await;

    let ban = tower_weir::rate_limit::Override::deny();
    other_users.limiter().shared_overrides().unwrap().set("mallory", ban).await.unwrap();
    send(&other_users, 2, &[("x-user", "ada")]).await;
    send(&users, 1, &[("x-user", "ada")]).await;
    page.sees(&part(USERS, ".overrides"), &["mallory", "denied", "set for the fleet"]).await;
    page.enter(&part(USERS, "[data-control=reset_key] input"), "ada").await;
    page.sees(&part(USERS, ".found"), &["2 left of 5 in 1 h"]).await;

    redis.kill();
    server.spawn(async move {
        loop {
            _ = (send(&users, 1, &[("x-user", "bob")]).await, send(&streams, 1, &[]).await);
            tokio::time::sleep(100 * MILLISECOND).await;
        }
    });
    page.sees("#link", &["Store failing"]).await;
    for layer in [USERS, STREAMS] {
        page.sees(&part(layer, ".about"), &["Store failing", "decided without it"]).await;
    }
    page.sees(&part(USERS, ".found"), &["unknown"]).await;
    page.click(&part(USERS, "[value=reset]")).await;
    page.sees(&part(USERS, "[data-control=reset_key] .message"), &["may not be reset"]).await;

    redis.restart().await;
    page.sees("#link", &["Live"]).await;
    page.sees(&part(USERS, ".notes"), &["answers again"]).await;
}

#[tokio::test]
async fn page_shows_a_clients_throttle_and_a_rooms_line() {
    let (port, client) = (Port::reserve(), OutboundLayer::builder().name("stock").build().unwrap());
    let room = room(1).name("door").rate(1, 3600 * SECOND).build().unwrap();
    let server = Server::start(&port, console().layer("buy", &room).layer("calls", &client));
    let page = &mut Operator::at(&port).await;

    // One enters. The next keeps polling, so the line stays whole however slow the browser is.
    let ((mut first_in_line, _), polled) = (arrive(std::slice::from_ref(&room), 251).await.remove(1), room.clone());
    server.spawn(async move {
        while !first_in_line.ask(&polled).await.is_in() {
            tokio::time::sleep(SECOND).await;
        }
    });
    let door = "buy.custom.door";
    page.sees(&part(door, "[data-figure=waiting]"), &["In line", "250"]).await;
    room.set_rate(2, SECOND).unwrap();
    page.sees(&part(door, "[data-figure=rate]"), &["Let in each second", "2"]).await;

    page.sees(&part("calls.outbound.stock", ".notes"), &["Holding nothing back"]).await;
    let overloaded = service_fn(async |_| {
        Ok::<_, Infallible>(Response::builder().header("weir-cutoff", "2.25").body(String::new()).unwrap())
    });
    server.spawn(async move {
        loop {
            _ = client.layer(overloaded).oneshot(get(&[("host", "stock.example")])).await;
            tokio::time::sleep(20 * MILLISECOND).await;
        }
    });
    page.sees(
        &part("calls.outbound.stock", ".about"),
        &["Throttling 1 of 1 endpoint", "background, low and 25% of normal"],
    )
    .await;
}
