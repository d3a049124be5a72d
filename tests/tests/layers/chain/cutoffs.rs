//! An overloaded server tells its cut-off, and the client refuses what the server would.

use std::future::ready;

use tokio::time::sleep;
use tower_weir::{Enforcement, Priority, PriorityShedLayer, Reason};
use weir_tests::{Dial, MILLISECOND, SECOND};

use super::rig::{Node, Witness, call, client, get, handler, header, outbound, reply, sent, serve, to, trusting};

fn shedding(dial: &Dial, enforcement: Enforcement) -> (PriorityShedLayer, Node) {
    let shed = PriorityShedLayer::builder().pressure(dial.pressure()).enforcement(enforcement).build().unwrap();
    (shed.clone(), serve(&[trusting().into(), shed.into()], Witness::default().server()))
}

#[tokio::test(start_paused = true)]
async fn cutoff_is_told_on_refusals_and_successes_but_not_in_shadow() {
    let dial = Dial::default();
    dial.set(2.0);
    for (enforcement, baggage, status, cutoff) in [
        (Enforcement::Enforce, "weir-priority=high", 503, "4"),
        (Enforcement::Enforce, "weir-priority=critical", 200, "4"),
        (Enforcement::Shadow, "weir-priority=high", 200, "none"),
    ] {
        let response = call(&shedding(&dial, enforcement).1, get(&[("baggage", baggage)])).await.unwrap();
        assert_eq!((response.status().as_u16(), header(response.headers(), "weir-cutoff")), (status, Some(cutoff)));
    }
}

#[tokio::test(start_paused = true)]
async fn client_refuses_just_the_cohorts_that_the_server_would() {
    let (dial, layer) = (Dial::default(), outbound());
    let (shed, server) = shedding(&dial, Enforcement::Enforce);
    let client = client(&layer, server);
    dial.set(0.92);
    for _ in 0..100 {
        call(&client, to("/", Priority::HIGH)).await.unwrap();
        sleep(100 * MILLISECOND).await;
    }
    assert_eq!((sent(&client, "/", Priority::LOW).await, sent(&client, "/", Priority::HIGH).await), (0, 200));
    let normal = sent(&client, "/", Priority::NORMAL).await;
    assert!((60..140).contains(&normal), "{normal}");
    assert_eq!((shed.stats().refused, layer.stats().refused_for(Reason::Shed)), (0, 400 - normal as u64));
}

#[tokio::test(start_paused = true)]
async fn cutoff_holds_for_one_endpoint_and_route() {
    let layer = outbound();
    let server = handler(|request| {
        let is_busy = request.uri().host() == Some("a") && request.uri().path().starts_with("/stock");
        ready(reply(200, &[("weir-cutoff", if is_busy { "3" } else { "0" })]))
    });
    let client = client(&layer, server);
    for (uri, expected) in [
        ("http://a/stock/1", 1),
        ("http://a/stock/2", 0),
        ("http://a/health", 200),
        ("http://a:81/other", 200),
        ("http://b/stock/1", 200),
        ("http://a/stock/3", 0),
    ] {
        assert_eq!(sent(&client, uri, Priority::NORMAL).await, expected, "{uri}");
    }
    assert_eq!((layer.stats().keys, layer.pressure().level()), (3, 0.0));
}

#[tokio::test(start_paused = true)]
async fn client_whose_calls_are_all_refused_probes_rarely_and_sees_recovery() {
    let dial = Dial::default();
    let (shed, server) = shedding(&dial, Enforcement::Enforce);
    let client = client(&outbound(), server);
    dial.set(2.0);
    for _ in 0..1000 {
        _ = call(&client, to("/", Priority::BACKGROUND)).await;
        sleep(10 * MILLISECOND).await;
    }
    assert!((2..20).contains(&shed.stats().refused), "{:?}", shed.stats());
    dial.set(0.0);
    sleep(3 * SECOND).await;
    assert_eq!(sent(&client, "/", Priority::BACKGROUND).await, 200);
}

#[tokio::test(start_paused = true)]
async fn client_in_shadow_counts_but_sends_and_gives_no_pressure() {
    let (layer, server) = (outbound(), Witness::default());
    let client = client(&layer, server.before(handler(|_| ready(reply(503, &[("weir-cutoff", "3")])))));
    layer.set_enforcement(Enforcement::Shadow);
    assert_eq!(sent(&client, "/", Priority::LOW).await, 200);
    assert_eq!((layer.stats().would_refuse, layer.stats().refused, layer.pressure().level()), (199, 0, 0.0));
    assert_eq!(server.members("weir-priority"), ["low"; 200]);
    assert_eq!(server.members("weir-passed"), [""; 200]);

    layer.set_enforcement(Enforcement::Enforce);
    assert_eq!((sent(&client, "/", Priority::LOW).await, layer.pressure().level()), (0, 1.2));
    layer.set_enforcement(Enforcement::Off);
    assert_eq!((sent(&client, "/", Priority::LOW).await, layer.pressure().level()), (200, 0.0));
}

#[tokio::test(start_paused = true)]
async fn refusals_from_outside_the_shedder_do_not_erase_its_cutoff() {
    let server = handler(|request| match request.headers().contains_key("x-over-quota") {
        true => ready(reply(429, &[("weir-cutoff", "none")])),
        false => ready(reply(200, &[("weir-cutoff", "2")])),
    });
    let client = client(&outbound(), server);
    call(&client, get(&[])).await.unwrap();
    for _ in 0..10 {
        call(&client, get(&[("x-over-quota", "1")])).await.unwrap();
    }
    let mut request = get(&[]);
    request.extensions_mut().insert(Priority::LOW);
    assert!(call(&client, request).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn one_route_that_is_always_unavailable_gives_no_pressure() {
    let layer = outbound();
    let server = handler(|request| ready(reply(if request.uri().path() == "/off" { 503 } else { 200 }, &[])));
    let client = client(&layer, server);
    for _ in 0..500 {
        _ = call(&client, to("/off", Priority::NORMAL)).await;
        call(&client, to("/on", Priority::NORMAL)).await.unwrap();
        call(&client, to("/on", Priority::NORMAL)).await.unwrap();
        sleep(10 * MILLISECOND).await;
    }
    assert!(layer.stats().refused > 400 && layer.pressure().level() == 0.0, "{:?}", layer.stats());
}
