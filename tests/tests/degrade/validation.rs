//! HEAD, 304, ranges, and what a request says of the reply that it wants.

use axum::body::Body;
use axum::{Router, routing};
use tokio::time::advance;
use tower_weir::degrade::Switch;
use weir_tests::loopback::{client, fetch, serve};
use weir_tests::{SECOND, get, text};

use crate::rig::{Headers, Rig, caching, reply, request, request_with};

const TAG: (&str, &str) = ("etag", "\"1\"");
const OTHER_TAG: (&str, &str) = ("etag", "\"2\"");
const MONDAY: &str = "Mon, 07 Nov 1994 00:00:00 GMT";
const SUNDAY: &str = "Sun, 06 Nov 1994 00:00:00 GMT";
const CHANGED: (&str, &str) = ("last-modified", MONDAY);

async fn holding(headers: Headers<'_>) -> Rig {
    let rig = Rig::new(caching());
    rig.feed(get(&[]), reply(200, headers, "good")).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn head_is_answered_from_a_kept_get() {
    let response = holding(&[TAG]).await.during_outage(request("HEAD", "/")).await;
    assert_eq!(response.status(), 200);
    for (name, value) in [TAG, ("content-length", "4"), ("x-degraded", "stale")] {
        assert_eq!(response.headers()[name], value);
    }
    assert_eq!(text(response).await, "");
}

#[tokio::test]
async fn head_on_a_real_server_neither_empties_nor_drops_the_kept_reply() {
    let degrade = caching().build().unwrap();
    let route = || Router::new().route("/", routing::get("good"));
    let around = tower::Layer::layer(&degrade, route());
    for server in [serve(route().layer(degrade.clone())).await, serve(around).await] {
        degrade.set_switch(Switch::Auto);
        text(fetch(server, "/").await).await;
        for switch in [Switch::Auto, Switch::Off] {
            degrade.set_switch(switch);
            let head = request("HEAD", &format!("http://{server}/")).map(|()| Body::empty());
            let response = client().request(head).await.unwrap();
            assert_eq!(response.status(), 200);
            assert_eq!(response.headers()["content-length"], "4");
        }
        assert_eq!(text(fetch(server, "/").await).await, "good");
    }
}

#[tokio::test(start_paused = true)]
async fn reply_without_a_whole_body_renews_or_drops_the_kept_one() {
    let (renewed, untouched, dropped) = (Some("0"), Some("100"), None);
    // What is kept, the later request and its reply, and then the kept reply's age.
    type Case<'a> = (Headers<'a>, &'a str, Headers<'a>, u16, Headers<'a>, Option<&'a str>);
    let cases: &[Case<'_>] = &[
        (&[TAG], "GET", &[], 304, &[TAG], renewed),
        (&[TAG], "GET", &[], 304, &[("etag", "W/\"1\"")], renewed),
        (&[TAG], "GET", &[], 304, &[TAG, ("age", "3")], Some("3")),
        (&[TAG], "GET", &[("if-none-match", TAG.1)], 304, &[], renewed),
        (&[CHANGED], "GET", &[], 304, &[CHANGED], renewed),
        (&[CHANGED], "GET", &[("if-modified-since", MONDAY)], 304, &[], renewed),
        (&[], "GET", &[], 304, &[], renewed),
        (&[TAG], "GET", &[("if-none-match", OTHER_TAG.1)], 304, &[], untouched),
        (&[("etag", "W/\"1\"")], "GET", &[], 304, &[TAG], untouched),
        (&[], "GET", &[], 304, &[TAG], untouched),
        (&[TAG], "GET", &[], 304, &[TAG, ("x-degraded", "stale")], untouched),
        (&[TAG], "GET", &[], 304, &[OTHER_TAG], dropped),
        (&[TAG], "GET", &[], 304, &[TAG, ("cache-control", "private")], dropped),
        (&[TAG], "GET", &[], 304, &[TAG, ("set-cookie", "a=b")], dropped),
        (&[TAG], "HEAD", &[], 200, &[TAG, ("content-length", "4")], renewed),
        (&[TAG], "HEAD", &[], 200, &[TAG, ("content-length", "5")], dropped),
        (&[TAG], "HEAD", &[], 200, &[OTHER_TAG], dropped),
        (&[CHANGED], "HEAD", &[], 200, &[("last-modified", SUNDAY)], dropped),
        (&[TAG], "HEAD", &[], 200, &[TAG, ("cache-control", "no-store")], dropped),
        (&[TAG], "HEAD", &[], 404, &[], dropped),
        (&[TAG], "HEAD", &[], 405, &[], untouched),
        (&[("content-encoding", "gzip")], "HEAD", &[], 200, &[("content-length", "90")], untouched),
        (&[TAG], "GET", &[("range", "bytes=0-1")], 206, &[TAG], untouched),
        (&[TAG], "GET", &[("range", "bytes=0-1")], 206, &[OTHER_TAG], dropped),
    ];
    for case @ &(kept, method, asked, status, answered, age) in cases {
        let rig = holding(kept).await;
        advance(100 * SECOND).await;
        rig.feed(request_with(method, "/", asked), reply(status, answered, "")).await;
        let response = rig.during_outage(get(&[])).await;
        assert_eq!(response.headers().get("age").map(|age| age.to_str().unwrap()), age, "{case:?}");
        assert_eq!(text(response).await, if age.is_some() { "good" } else { "down" }, "{case:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn renewal_takes_the_new_headers_and_their_lifetime_but_not_their_length() {
    let rig = holding(&[TAG, ("content-length", "4"), ("link", "a"), ("link", "b"), ("x-old", "1")]).await;
    advance(599 * SECOND).await;
    let headers = [TAG, ("content-length", "0"), ("link", "c"), ("cache-control", "s-maxage=50")];
    rig.feed(get(&[("if-none-match", TAG.1)]), reply(304, &headers, "")).await;
    advance(49 * SECOND).await;
    let response = rig.during_outage(get(&[])).await;
    for (name, value) in [("content-length", "4"), ("link", "c"), ("x-old", "1")] {
        assert_eq!(response.headers().get_all(name).iter().collect::<Vec<_>>(), [value]);
    }
    advance(SECOND).await;
    assert_eq!(rig.stale(get(&[])).await, None);
}

#[tokio::test(start_paused = true)]
async fn conditions_of_a_request_are_held_against_the_kept_reply() {
    let rig = holding(&[TAG, CHANGED]).await;
    let cases: &[(Headers<'_>, u16, &str)] = &[
        (&[("if-none-match", "\"0\", W/\"1\"")], 304, ""),
        (&[("if-none-match", "*")], 304, ""),
        (&[("if-modified-since", MONDAY)], 304, ""),
        (&[("if-modified-since", SUNDAY)], 200, "good"),
        (&[("if-none-match", OTHER_TAG.1), ("if-modified-since", MONDAY)], 200, "good"),
        (&[("if-match", TAG.1)], 200, "good"),
        (&[("if-match", OTHER_TAG.1)], 500, "down"),
        (&[("if-unmodified-since", SUNDAY)], 500, "down"),
        (&[("range", "bytes=0-1")], 200, "good"),
    ];
    for &(headers, status, body) in cases {
        let response = rig.during_outage(get(headers)).await;
        assert_eq!((response.status().as_u16(), text(response).await.as_str()), (status, body), "{headers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn request_gets_no_reply_that_is_older_than_it_allows() {
    let rig = holding(&[("cache-control", "max-age=60")]).await;
    let takes = async |directives| rig.stale(get(&[("cache-control", directives)])).await.is_some();
    assert!(takes("min-fresh=60").await && !takes("min-fresh=61").await && !takes("max-age=0").await);
    advance(100 * SECOND).await;
    for directives in ["max-age=100", "max-stale", "max-stale=40", "max-age=0, stale-if-error=40"] {
        assert!(takes(directives).await, "{directives}");
    }
    for directives in ["max-age=99", "max-stale=39", "min-fresh=0", "stale-if-error=39", "no-store"] {
        assert!(!takes(directives).await, "{directives}");
    }
}

#[tokio::test(start_paused = true)]
async fn get_with_a_body_is_neither_kept_nor_answered() {
    for header in [("content-length", "9"), ("transfer-encoding", "chunked")] {
        let rig = holding(&[]).await;
        rig.feed(get(&[header]), reply(200, &[], "search results")).await;
        assert_eq!(rig.stale(get(&[header])).await, None);
        assert_eq!(rig.stale(get(&[("content-length", "0")])).await.unwrap(), "good");
    }
}

#[tokio::test(start_paused = true)]
async fn a_304_that_varies_on_less_does_not_widen_who_gets_the_body() {
    let (rig, gzip) = (Rig::new(caching()), ("accept-encoding", "gzip"));
    rig.feed(get(&[gzip]), reply(200, &[("etag", "\"1\""), ("vary", "origin, accept-encoding")], "zipped")).await;
    let revalidation = get(&[gzip, ("if-none-match", "\"1\"")]);
    rig.feed(revalidation, reply(304, &[("etag", "\"1\""), ("vary", "origin")], "")).await;
    assert_eq!(rig.stale(get(&[])).await, None);
    assert_eq!(rig.stale(get(&[gzip])).await.unwrap(), "zipped");
}
