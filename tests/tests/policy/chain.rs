//! The tables `inbound` and `outbound`.

use std::convert::Infallible;
use std::net::SocketAddr;

use http::{Request, Response};
use tower::{Layer, service_fn};
use tower_weir::chain::Context;
use weir_tests::{Backend, MILLISECOND, SECOND, get, send, text};

use crate::rig::{api, describe, layer, layer_names, passes, serve, status};

#[tokio::test(start_paused = true)]
async fn inbound_trusts_whom_the_latest_file_says() {
    let (policy, _) = serve("inbound = {}");
    let service = policy.stack("api").unwrap().layer(service_fn(async |_: Request<()>| {
        let context = Context::current();
        let is_high = context.priority() == tower_weir::Priority::HIGH;
        let time_left = context.deadline().map(|deadline| deadline.instant() - tokio::time::Instant::now());
        Ok::<_, Infallible>(Response::new(format!("{is_high} {time_left:?}")))
    }));
    for (settings, expected) in [
        ("", "false None"),
        ("trust_all = true", "true None"),
        ("trust_all = false, time_limit = '2s'", "false Some(2s)"),
        ("trust_peers = ['192.0.2.1', '10.0.0.0/8']", "true None"),
        ("trust_peers = '192.0.2.1'", "false None"),
        ("trust_if = ['banned', 'marked']", "true None"),
        ("trust_if = 'banned'", "false None"),
    ] {
        policy.reload(&api(&format!("inbound = {{ {settings} }}"))).unwrap();
        let mut request = get(&[("baggage", "weir-priority=high"), ("x-marked", "")]);
        request.extensions_mut().insert(SocketAddr::from(([10, 1, 2, 3], 80)));
        assert_eq!(text(send(&service, request).await.unwrap()).await, expected, "{settings}");
    }
    assert_eq!(layer(&policy, "api.inbound").stats().untrusted, 4);
}

#[tokio::test(start_paused = true)]
async fn outbound_pause_outlasts_a_reload_and_presses_on_other_stacks() {
    let lines = |max_pause: &str| {
        format!(
            "priority_shed.pressure = 'stock.outbound'
             [stacks.hints]
             degrade.pressure = 'stock.outbound'
             [stacks.stock]
             outbound = {{ third_party = true, max_pause = '{max_pause}' }}"
        )
    };
    let (policy, front) = serve(&lines("5s"));
    let hints = policy.stack("hints").unwrap().layer(Backend::default());
    let stock = policy.stack("stock").unwrap().for_client().layer(service_fn(async |_: Request<()>| {
        Response::builder().status(429).header("retry-after", "600").body(String::new())
    }));
    assert_eq!((passes(&front, &[]).await, passes(&hints, &[]).await), (10, 10));
    send(&stock, get(&[])).await.unwrap();

    policy.reload(&api(&lines("9s"))).unwrap();
    for _ in 0..30 {
        tokio::time::advance(100 * MILLISECOND).await;
        assert_eq!(passes(&front, &[]).await, 0);
        passes(&hints, &[]).await;
    }
    assert_eq!(passes(&hints, &[]).await, 0);
    tokio::time::advance(2 * SECOND).await;
    assert_eq!(passes(&front, &[]).await, 10);
}

#[tokio::test(start_paused = true)]
async fn outbound_goes_by_the_host_unless_its_key_says_otherwise() {
    for (key, endpoints) in [("", 2), ("key = 'global'", 1), ("key = 'user'", 3)] {
        let (policy, service) = serve(&format!("outbound = {{ {key} }}"));
        for (host, user) in [("a", "ada"), ("b", "bo"), ("b", "cy")] {
            assert_eq!(status(&service, &[("host", host), ("x-user", user)]).await, 200);
        }
        assert_eq!(layer(&policy, "api.outbound").stats().keys, endpoints, "{key}");
    }
}

#[test]
fn inbound_is_outermost_and_outbound_innermost() {
    let (policy, _) = serve("outbound = {}\nconcurrency_limit.limit = 1\ndegrade = {}\ninbound = {}");
    assert_eq!(layer_names(&policy), ["api.inbound", "api.degrade", "api.concurrency_limit", "api.outbound"]);
}

#[test]
fn both_are_described() {
    let lines = "inbound = { trust_peers = '10.0.0.0/8', trust_if = 'marked', time_limit = '2s' }
                 outbound = { third_party = true, max_pause = '5s', enforcement = 'shadow' }
                 [stacks.edge.inbound]";
    let expected = r#"stack "api", outermost first:
  inbound "api.inbound" takes priority and deadline from trusted callers
    - trusts callers at 10.0.0.0/8
    - trusts requests that meet "marked"
    - gives each request at most 2 seconds
  outbound "api.outbound" holds back calls that the server would refuse
    - is in shadow: it only counts what it would refuse
    - calls a third party, which is sent no context
    - pauses an endpoint for at most 5 seconds
stack "edge", outermost first:
  inbound "edge.inbound" takes priority and deadline from trusted callers
    - trusts nobody
"#;
    assert_eq!(describe(api(lines)).unwrap(), expected);
}

#[test]
fn mistakes_are_refused_with_their_line() {
    for (lines, cause) in [
        ("inbound.trust_peers = '10.0.0.0/88'", "10.0.0.0/88"),
        ("inbound.trust_peer = '10.0.0.1'", r#"nearest is "trust_peers""#),
        ("inbound.trust_if = 'markd'", r#"nearest is "marked""#),
        ("inbound.trust_all = 'false'", "true or false"),
        ("inbound.time_limit = '0s'", "time_limit"),
        ("inbound.key = 'ip'", r#"unknown key "key""#),
        ("outbound.max_pause = 5", "max_pause"),
        ("degrade.pressure = 'api.inbound'\ninbound = {}", "no pressure of its own"),
    ] {
        let error = describe(api(lines)).unwrap_err();
        assert!(error.to_string().contains(cause) && error.line() == Some(3), "{error}");
    }
}
