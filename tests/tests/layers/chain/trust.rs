//! Whom a server believes, and what it does with values that it cannot read.

use std::future::ready;
use std::net::SocketAddr;

use http::HeaderValue;
use tower_weir::chain::InboundLayer;
use tower_weir::{Enforcement, Priority};

use super::rig::{Witness, call, calling, client, get, handler, header, outbound, reply, sent, serve, trusting};

#[tokio::test(start_paused = true)]
async fn only_a_trusted_caller_is_believed_and_told_the_cutoff() {
    let builder = InboundLayer::builder;
    let peers = || builder().trust_peers(["10.0.0.0/8"]);
    for (builder, peer, is_trusted) in [
        (builder(), "10.0.0.1:1", false),
        (builder().trust_all(), "", true),
        (peers(), "10.0.0.1:1", true),
        (peers(), "[::ffff:10.0.0.1]:1", true),
        (peers(), "192.0.2.1:1", false),
        (peers(), "", false),
        (peers().trust_if(|head| head.headers().contains_key("x-ours")), "192.0.2.1:1", true),
        (builder().trust_if(|head| head.headers().contains_key("x-theirs")), "10.0.0.1:1", false),
    ] {
        let (inbound, last) = (builder.build().unwrap(), Witness::default());
        let server = serve(&[(&inbound).into()], calling(client(&outbound(), last.server())));
        let mut request = get(&[
            ("baggage", "weir-priority=critical"),
            ("grpc-timeout", "1S"),
            ("x-ours", ""),
            ("x-forwarded-for", "10.0.0.1"),
        ]);
        if let Ok(peer) = peer.parse::<SocketAddr>() {
            request.extensions_mut().insert(peer);
        }
        let response = call(&server, request).await.unwrap();
        assert_eq!(header(response.headers(), "weir-cutoff"), is_trusted.then_some("none"), "{peer}");
        assert_eq!(last.members("weir-priority"), [if is_trusted { "critical" } else { "" }]);
        assert_eq!(last.last().contains_key("grpc-timeout"), is_trusted);
        assert_eq!(inbound.stats().untrusted, u64::from(!is_trusted));
    }
}

#[tokio::test(start_paused = true)]
async fn edge_proxy_passes_nothing_of_ours_either_way_even_when_off() {
    for enforcement in [Enforcement::Enforce, Enforcement::Shadow, Enforcement::Off] {
        let (edge, behind) = (InboundLayer::builder().enforcement(enforcement).build().unwrap(), Witness::default());
        let busy = handler(|_| ready(reply(503, &[("weir-cutoff", "3"), ("weir-no-retry", "1")])));
        let claims = [("baggage", "a=1, WEIR-Priority = critical;x"), ("baggage", "\tweir-cohort=9999,weir-new=1,b=2")];
        let response = call(&serve(&[edge.into()], behind.before(busy)), get(&claims)).await.unwrap();
        assert_eq!(behind.last(), *get(&[("baggage", "a=1,b=2")]).headers());
        assert!(response.headers().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn malformed_or_oversized_claim_is_counted_and_ignored() {
    let oversized = format!("weir-priority=high,padding={}", "x".repeat(8192));
    let (inbound, last) = (trusting(), Witness::default());
    let server = serve(&[(&inbound).into()], calling(client(&outbound(), last.server())));
    for baggage in [
        "weir-priority=regal",
        "weir-priority",
        "weir-priority=high,weir-priority=low",
        "weir-cohort=10000",
        "weir-cohort=-1",
        "weir-passed=NaN",
        "weir-passed=5.1",
        "weir-retry=yes",
        &oversized,
    ] {
        assert_eq!(call(&server, get(&[("baggage", baggage)])).await.unwrap().status(), 200);
    }
    call(&server, get(&[("grpc-timeout", "123456789S")])).await.unwrap();
    assert_eq!(inbound.stats().malformed, 10);
    for key in ["weir-priority", "weir-passed", "weir-retry"] {
        assert_eq!(last.members(key), [""; 10]);
    }
}

fn noise(random: &mut fastrand::Rng, prefix: &str) -> HeaderValue {
    let length = if random.u8(..20) == 0 { random.usize(8000..9000) } else { random.usize(..40) };
    let bytes = (0..length).map(|_| if random.bool() { b",;= 09.-"[random.usize(..8)] } else { random.u8(b' '..) });
    let bytes: Vec<_> = prefix.bytes().chain(bytes.filter(|&byte| byte != 0x7f)).collect();
    HeaderValue::from_bytes(&bytes).unwrap()
}

#[tokio::test(start_paused = true)]
async fn random_bytes_fail_no_request() {
    let (mut random, inbound) = (fastrand::Rng::with_seed(7), trusting());
    let (middle, last) = (Witness::default(), trusting());
    let next = client(&outbound(), serve(&[(&last).into()], middle.server()));
    let proxy = serve(&[(&inbound).into()], next);
    for round in 0..500 {
        let prefix = ["weir-priority=?", "weir-cohort=?", "weir-passed=?", "weir-retry=?"][round % 4];
        let mut request = get(&[]);
        request.headers_mut().append("baggage", noise(&mut random, prefix));
        request.headers_mut().append("baggage", noise(&mut random, "weir-"));
        request.headers_mut().append("grpc-timeout", noise(&mut random, "?"));
        assert_eq!(call(&proxy, request).await.unwrap().status(), 200);
    }
    assert_eq!((inbound.stats().malformed, middle.calls(), last.stats().admitted), (500, 500, 500));
}

#[tokio::test(start_paused = true)]
async fn malformed_cutoff_is_counted_and_refuses_nothing() {
    for cutoff in ["", "six", "5.01", "-1", "inf", "NaN", "1,2", "0x1"] {
        let layer = outbound();
        let client = client(&layer, handler(move |_| ready(reply(200, &[("weir-cutoff", cutoff)]))));
        assert_eq!((sent(&client, "/", Priority::BACKGROUND).await, layer.stats().malformed), (200, 200), "{cutoff}");
    }
}

#[tokio::test(start_paused = true)]
async fn proxy_passes_on_neither_a_strangers_timeout_nor_padding_that_leaves_no_room_for_its_priority() {
    let behind = Witness::default();
    let edge = InboundLayer::builder().build().unwrap();
    let proxy = serve(&[edge.into()], client(&outbound(), behind.server()));
    for padding in [10, 8150, 8190, 20_000] {
        let mut request = get(&[("grpc-timeout", "1S"), ("baggage", &format!("a={},b=2", "x".repeat(padding)))]);
        request.extensions_mut().insert(Priority::BACKGROUND);
        call(&proxy, request).await.unwrap();
        let headers = behind.last();
        let baggage = header(&headers, "baggage").unwrap();
        assert!(baggage.starts_with("weir-priority=background") && baggage.ends_with(",b=2") && baggage.len() <= 8192);
        assert_eq!(header(&headers, "grpc-timeout"), None);
    }
}

#[tokio::test(start_paused = true)]
async fn server_whose_layer_is_off_is_not_paused_for_one_users_429() {
    let inbound = trusting();
    inbound.set_enforcement(Enforcement::Off);
    let server = serve(&[inbound.into()], handler(|_| ready(reply(429, &[("retry-after", "30")]))));
    assert_eq!(sent(&client(&outbound(), server), "/", Priority::NORMAL).await, 200);
}
