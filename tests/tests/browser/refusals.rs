//! Who is refused, why, and whether really.

use std::net::SocketAddr;

use tower::{Layer, ServiceExt};
use tower_weir::{DegradeLayer, Priority, PriorityShedLayer, Quota, RateLimitLayer, key};
use weir_tests::servers::Port;
use weir_tests::{Backend, Dial, MILLISECOND, SECOND, get};

use crate::rig::{Operator, Server, console, part, send};

const USERS: &str = "api.rate_limit.users";
const ADDRESSES: &str = "api.rate_limit.addresses";

#[tokio::test]
async fn page_tells_who_is_refused_now_and_who_only_would_be() {
    let hourly = || RateLimitLayer::builder().quota(Quota::exact(2, 3600 * SECOND));
    let users = hourly().name("users").key(key::header("x-user")).build().unwrap();
    let addresses = hourly().name("addresses").key(key::address()).build().unwrap();
    let port = Port::reserve();
    let server = Server::start(&port, console().layer("api", &addresses).layer("api", &users));
    let page = &mut Operator::at(&port).await;

    page.click(&part(USERS, "[value=shadow]")).await;
    page.sees(&part(USERS, ".badge"), &["Shadow"]).await;
    assert_eq!(send(&users, 9, &[("x-user", "ada")]).await, 200);
    page.sees(&part(USERS, ".keys"), &["ada", "would refuse"]).await;
    page.sees(&part(USERS, ".refusals"), &["Nothing refused so far", "would refuse, in all\n7"]).await;
    page.click(&part(USERS, "[value=enforce]")).await;
    page.no_longer_sees(&part(USERS, ".badge"), "Shadow").await;
    page.sees(&part(USERS, ".part:has(.keys) h4"), &["Keys that it would refuse"]).await;

    // More bots than the list has places, each refused far more than the newcomer will be.
    for bot in ["bot-1", "bot-2", "bot-3", "bot-4"] {
        send(&users, 5000, &[("x-user", bot)]).await;
    }
    page.sees(&part(USERS, ".keys > :first-child"), &["bot-"]).await;
    let layer = users.clone();
    server.spawn(async move {
        loop {
            send(&layer, 1, &[("x-user", "newcomer")]).await;
            tokio::time::sleep(100 * MILLISECOND).await;
        }
    });
    page.sees(&part(USERS, ".keys > :first-child"), &["newcomer", "refused now"]).await;

    resets_find_the_key_that_was_meant(page, &users, &addresses).await;
}

async fn resets_find_the_key_that_was_meant(page: &mut Operator, users: &RateLimitLayer, addresses: &RateLimitLayer) {
    let from_loopback = async || {
        let mut request = get(&[]);
        request.extensions_mut().insert(SocketAddr::from(([127, 0, 0, 1], 9)));
        addresses.layer(Backend::default()).oneshot(request).await.unwrap().status().as_u16()
    };
    assert_eq!([from_loopback().await, from_loopback().await, from_loopback().await], [200, 200, 429]);
    let form = |layer, selector| part(layer, &format!("[data-control=reset_key] {selector}"));
    page.enter(&form(ADDRESSES, "input"), "127.0.0.1").await;
    page.sees(&form(ADDRESSES, ".found"), &["0 left of 2 in 1 h"]).await;

    for (layer, typed, answer) in
        [(ADDRESSES, "127.0.0.1", "was reset"), (USERS, "ada ", "“ada” was reset"), (USERS, "nobody", "No such key")]
    {
        page.type_into(&form(layer, "input"), typed).await;
        page.click(&form(layer, "[value=reset]")).await;
        page.sees(&form(layer, ".message"), &[answer]).await;
    }
    assert_eq!([from_loopback().await, send(users, 1, &[("x-user", "ada")]).await], [200, 200]);
    page.no_longer_sees("#changes", "nobody").await;
    page.enter(&form(USERS, "input"), "ada").await;
    page.sees(&form(USERS, ".found"), &["1 left of 2 in 1 h"]).await;
}

#[tokio::test]
async fn page_tells_what_is_shed_and_whose_pressure_causes_it() {
    let (dial, port) = (Dial::default(), Port::reserve());
    let budget = RateLimitLayer::builder().name("budget").quota(Quota::exact(9, 3600 * SECOND)).build().unwrap();
    let pressure = dial.pressure().max(budget.pressure());
    let shed = PriorityShedLayer::builder()
        .name("shed")
        .pressure(pressure.clone())
        .classify(|_| Priority::LOW)
        .build()
        .unwrap();
    let reviews =
        DegradeLayer::builder().name("reviews").pressure(pressure).fallback(|_, _| http::Response::new("[]".into()));
    let reviews = reviews.build().unwrap();
    let server = Server::start(&port, console().layer("buy", &shed).layer("pay", &budget).layer("read", &reviews));
    let page = &mut Operator::at(&port).await;

    page.sees(&part("read.degrade.reviews", ".badge"), &["Feature on"]).await;
    dial.set(9.0);
    server.spawn(async move {
        loop {
            _ = (send(&shed, 1, &[]).await, send(&reviews, 1, &[]).await);
            tokio::time::sleep(20 * MILLISECOND).await;
        }
    });
    page.sees(&part("buy.priority_shed.shed", ".reasons"), &["shed: low priority"]).await;
    page.sees(&part("buy.priority_shed.shed", ".notes"), &["Pressure from", "(900%)", "budget in pay (0%)"]).await;
    page.sees(&part("read.degrade.reviews", ".badge"), &["Stepped aside"]).await;
    page.until(&format!("/[1-9]/.test($({:?}).innerText)", part("read.degrade.reviews", ".entry.degraded b"))).await;
}
