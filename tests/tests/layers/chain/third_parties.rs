//! Servers that tell no cut-off.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::time::sleep;
use tower_weir::chain::OutboundLayer;
use tower_weir::{Priority, Quota, RateLimitLayer};
use weir_tests::{MILLISECOND, SECOND};

use super::rig::{
    Witness, call, client, get, handler, is_served, outbound, rejection, reply, sent, serve, to, trusting,
};

fn third_party() -> OutboundLayer {
    OutboundLayer::builder().third_party().max_pause(20 * SECOND).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn third_party_is_sent_nothing_and_its_cutoff_is_not_believed() {
    let api = Witness::default();
    let client = client(&third_party(), api.before(handler(|_| ready(reply(200, &[("weir-cutoff", "5")])))));
    let next = client.clone();
    let server =
        serve(&[trusting().into()], handler(move |_| call(&next, get(&[("baggage", "weir-cohort=1,theirs=1")]))));
    call(&server, get(&[("baggage", "weir-priority=high"), ("grpc-timeout", "1S")])).await.unwrap();
    assert_eq!(api.last(), *get(&[("baggage", "theirs=1")]).headers());
    assert_eq!(sent(&client, "/", Priority::LOW).await, 200);
}

#[tokio::test(start_paused = true)]
async fn one_refusal_with_a_wait_pauses_all_callers_of_that_host() {
    const GRPC: (&str, &str) = ("content-type", "application/grpc");
    let cases: [(u16, &[_], u32); 5] = [
        (429, &[("retry-after", "7")], 7),
        (503, &[("retry-after", "7")], 7),
        (429, &[("retry-after", "86400")], 20),
        (200, &[GRPC, ("grpc-status", "8"), ("grpc-retry-pushback-ms", "7000")], 7),
        (200, &[GRPC, ("grpc-status", "14"), ("grpc-retry-pushback-ms", "7000")], 7),
    ];
    for (status, headers, seconds) in cases {
        let api = handler(move |request| {
            ready(if request.uri().path() == "/full" { reply(status, headers) } else { reply(200, &[]) })
        });
        let client = client(&third_party(), api);
        call(&client, to("http://a/full", Priority::LOW)).await.unwrap();
        sleep((seconds - 1) * SECOND).await;
        assert_eq!(rejection(call(&client, to("http://a/", Priority::CRITICAL)).await).retry_after(), Some(SECOND));
        assert_eq!(sent(&client, "http://b/", Priority::LOW).await, 200);
        sleep(SECOND).await;
        assert_eq!(sent(&client, "http://a/", Priority::LOW).await, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn one_users_rate_limit_at_our_own_server_holds_back_nobody() {
    let limit = RateLimitLayer::builder().quota(Quota::exact(1, 60 * SECOND)).build().unwrap();
    let client = client(&outbound(), serve(&[trusting().into(), limit.into()], Witness::default().server()));
    assert_eq!(sent(&client, "/", Priority::LOW).await, 200);
}

#[tokio::test(start_paused = true)]
async fn refusals_without_a_wait_throttle_the_least_important_until_they_end() {
    for status in [429, 503] {
        let limit = RateLimitLayer::builder().quota(Quota::token_bucket(100, SECOND).burst(10)).build().unwrap();
        let (api, has_recovered) = (Witness::default(), Arc::new(AtomicBool::new(false)));
        let (limited, is_well) = (serve(&[limit.into()], Witness::default().server()), has_recovered.clone());
        let terse = handler(move |request| {
            let (answer, is_well) = (call(&limited, request), is_well.load(SeqCst));
            async move { reply(if is_well || is_served(&answer.await) { 200 } else { status }, &[]) }
        });
        let (client, mut served) = (client(&third_party(), api.before(terse)), 0);
        for turn in 0..5000 {
            let is_important = turn % 50 == 0;
            let answer = call(&client, to("/", if is_important { Priority::HIGH } else { Priority::NORMAL })).await;
            assert!(answer.is_ok() || !is_important);
            served += usize::from(is_served(&answer));
            sleep(MILLISECOND).await;
        }
        assert!(served > 450 && api.calls() < 1300, "{served} of {}", api.calls());

        has_recovered.store(true, SeqCst);
        for turn in 0..1750 {
            assert!(call(&client, get(&[])).await.is_ok() || turn < 1500);
            sleep(2 * MILLISECOND).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn client_tells_how_much_it_holds_back_from_each_endpoint() {
    let api = handler(|request| {
        ready(if request.uri().host() == Some("a") { reply(429, &[("retry-after", "7")]) } else { reply(200, &[]) })
    });
    let layer = third_party();
    let client = client(&layer, api);
    for uri in ["http://a/", "http://b/"] {
        call(&client, to(uri, Priority::LOW)).await.unwrap();
    }
    assert_eq!(layer.cutoffs(), [0.0, 5.0]);
    sleep(8 * SECOND).await;
    assert_eq!(layer.cutoffs(), [0.0; 0]);
}
