//! What programs, browsers and gRPC clients are told.

use std::collections::BTreeSet;

use tower_weir::{CircuitBreakerLayer, Quota, RateLimitLayer, WeirLayer, key};
use weir_tests::room::{Visitor, arrive, room};
use weir_tests::{Backend, SECOND, get, send};

const BROWSER: (&str, &str) = ("accept", "text/html,application/xhtml+xml,*/*;q=0.8");

#[tokio::test(start_paused = true)]
async fn program_gets_a_problem_document_and_a_ticket() {
    let rooms = [room(2).name("big sale").secure_cookie().build().unwrap()];
    let (_, heard) = arrive(&rooms, 12).await.pop().unwrap();
    let (problem, ticket) = (heard.json(), heard.header("weir-ticket").unwrap());
    assert_eq!((heard.status.as_u16(), heard.header("cache-control")), (503, Some("no-store")));
    assert_eq!((heard.header("content-type"), heard.retry_after()), (Some("application/problem+json"), SECOND));
    assert_eq!((&problem["status"], &problem["reason"]), (&503.into(), &"waiting_room".into()));
    assert_eq!((&problem["position"], &problem["estimated_wait_seconds"]), (&10.into(), &5.into()));
    let cookie = format!("weir-big%20sale={ticket}; Max-Age=601; Path=/; HttpOnly; SameSite=Lax; Secure");
    assert_eq!(heard.header("set-cookie"), Some(&*cookie));
}

#[tokio::test(start_paused = true)]
async fn polls_are_spread_out_and_rarer_far_back() {
    let visitors = arrive(&[room(2).build().unwrap()], 3000).await;
    let intervals = |from: usize, to| {
        BTreeSet::from_iter(visitors[from..to].iter().map(|(_, heard)| heard.retry_after().as_secs()))
    };
    assert_eq!(intervals(2, 40), BTreeSet::from([1]));
    assert!(intervals(300, 330).iter().all(|seconds| (5..=10).contains(seconds)));
    assert_eq!(intervals(1000, 3000), BTreeSet::from_iter(15..=30));
}

#[tokio::test(start_paused = true)]
async fn browser_gets_a_page_that_refreshes_itself() {
    let rooms = [room(5).build().unwrap()];
    arrive(&rooms, 1238).await;
    let heard = Visitor::new("reader").ask_with(&rooms[0], &[BROWSER]).await;
    assert_eq!((heard.status.as_u16(), heard.header("content-type")), (503, Some("text/html; charset=utf-8")));
    let refresh = format!(r#"<meta http-equiv="refresh" content="{}">"#, heard.retry_after().as_secs());
    assert!([&*refresh, ">1,234<", ">5 minutes<"].iter().all(|part| heard.body.contains(part)), "{}", heard.body);
}

#[tokio::test(start_paused = true)]
async fn own_page_is_refreshed_by_a_header() {
    let rooms = [room(1).page(|page| format!("{} in {:?}", page.position(), page.estimated_wait())).build().unwrap()];
    arrive(&rooms, 3).await;
    let heard = Visitor::new("reader").ask_with(&rooms[0], &[BROWSER]).await;
    assert_eq!((&*heard.body, heard.header("refresh")), ("3 in 3s", Some("1")));
}

#[tokio::test(start_paused = true)]
async fn grpc_client_gets_a_status_and_its_place_in_metadata() {
    let rooms = [room(1).build().unwrap()];
    arrive(&rooms, 3).await;
    let heard = Visitor::new("caller").ask_with(&rooms[0], &[("content-type", "application/grpc+proto")]).await;
    let metadata =
        ["grpc-status", "weir-position", "weir-estimated-wait-seconds"].map(|name| heard.header(name).unwrap());
    assert_eq!((metadata, &*heard.body), (["14", "3", "3"], ""));
    assert!(heard.header("weir-ticket").is_some() && heard.header("grpc-retry-pushback-ms").is_some());
}

#[tokio::test(start_paused = true)]
async fn polls_spend_no_quota_and_open_no_circuit() {
    use tower::Layer;
    let per_user =
        RateLimitLayer::builder().key(key::header("x-user")).quota(Quota::exact(1, 60 * SECOND)).build().unwrap();
    let (rooms, breaker) =
        ([room(1).build().unwrap()], CircuitBreakerLayer::builder().minimum_calls(2).build().unwrap());
    let service = breaker.layer(WeirLayer::new().with(per_user).with(&rooms[0]).layer(Backend::default()));
    let (second, _) = arrive(&rooms, 2).await.pop().unwrap();
    let poll = || send(&service, get(&[("x-user", &second.name), ("cookie", second.cookie.as_ref().unwrap())]));
    for _ in 0..50 {
        assert_eq!(poll().await.unwrap().status(), 503);
    }
    tokio::time::sleep(SECOND).await;
    assert_eq!(poll().await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn metrics_show_the_line() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let rooms = [room(3).name("phones").build().unwrap()];
    arrive(&rooms, 10).await;
    tokio::time::sleep(SECOND / 10).await;
    assert_eq!(rooms[0].room_stats().waiting, 7);
    let page = recorder.handle().render();
    for (name, value) in [
        ("room_waiting", 7),
        ("room_rate", 3),
        ("room_closed", 0),
        ("room_entered_total", 3),
        ("room_joined_total", 7),
        ("admitted_total", 3),
    ] {
        assert!(
            page.contains(&format!("weir_{name}{{kind=\"waiting_room\",layer=\"phones\"}} {value}\n")),
            "{name}: {page}"
        );
    }
}
