//! Requests that overlap: the newest word on a resource counts, whichever reply comes last.

use axum::body::Body;
use http::{Request, Response};
use tokio::time::advance;
use weir_tests::{MILLISECOND, SECOND, get, text};

use crate::rig::{Headers, Rig, caching, reply, request};

/// What is replayed after a GET that takes 100 ms, during which another request comes and is answered.
async fn after_overlap(slow: Response<Body>, other: Request<()>, others_reply: Response<Body>) -> Option<String> {
    let rig = Rig::new(caching());
    let slow = rig.start(get(&[]), slow);
    advance(20 * MILLISECOND).await;
    rig.feed(other, others_reply).await;
    advance(80 * MILLISECOND).await;
    text(slow.await).await;
    rig.stale(get(&[])).await
}

#[tokio::test(start_paused = true)]
async fn slow_reply_is_not_kept_once_a_later_one_has_made_it_wrong() {
    let cases: &[(&str, &str, u16, Headers<'_>, Option<&str>)] = &[
        ("DELETE", "/", 204, &[], None),
        ("POST", "/other", 201, &[("location", "/")], None),
        ("GET", "/", 404, &[], None),
        ("HEAD", "/", 410, &[], None),
        ("GET", "/", 200, &[("cache-control", "no-store")], None),
        ("GET", "/", 200, &[], Some("later")),
        ("GET", "/", 200, &[("vary", "accept")], Some("later")),
        ("DELETE", "/", 409, &[], Some("slow")),
        ("DELETE", "/other", 204, &[], Some("slow")),
        ("GET", "/", 500, &[], Some("slow")),
    ];
    for &(method, uri, status, headers, kept) in cases {
        let replayed = after_overlap(reply(200, &[], "slow"), request(method, uri), reply(status, headers, "later"));
        assert_eq!(replayed.await.as_deref(), kept, "{method} {uri} {status} {headers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn slow_404_does_not_drop_a_later_reply() {
    assert_eq!(after_overlap(reply(404, &[], ""), get(&[]), reply(200, &[], "made")).await.unwrap(), "made");
}

#[tokio::test(start_paused = true)]
async fn body_that_is_still_arriving_is_overtaken_too() {
    for (method, status, kept) in [("DELETE", 204, None), ("GET", 404, None), ("GET", 200, Some("later"))] {
        let rig = Rig::new(caching());
        let unread = rig.answer(get(&[]), reply(200, &[], "slow")).await;
        rig.feed(request(method, "/"), reply(status, &[], "later")).await;
        text(unread).await;
        assert_eq!(rig.stale(get(&[])).await.as_deref(), kept, "{method} {status}");
    }
}

#[tokio::test(start_paused = true)]
async fn write_outdates_only_the_reads_that_began_before_its_reply() {
    let rig = Rig::new(caching());
    let write = rig.start(request("PUT", "/"), reply(204, &[], ""));
    let during = rig.start(get(&[]), reply(200, &[], "old"));
    write.await;
    let after = rig.start(get(&[]), reply(200, &[], "new"));
    text(during.await).await;
    assert_eq!(rig.0.stats().cached_bytes, 0);
    text(after.await).await;
    assert_eq!(rig.stale(get(&[])).await.unwrap(), "new");
}

#[tokio::test(start_paused = true)]
async fn variants_that_overlap_are_both_kept() {
    let (rig, vary) = (Rig::new(caching()), &[("vary", "accept")]);
    let slow = rig.start(get(&[("accept", "a")]), reply(200, vary, "a"));
    rig.feed(get(&[("accept", "b")]), reply(200, vary, "b")).await;
    text(slow.await).await;
    for variant in ["a", "b"] {
        assert_eq!(rig.stale(get(&[("accept", variant)])).await.unwrap(), variant);
    }
}

#[tokio::test(start_paused = true)]
async fn reply_with_an_earlier_date_waits_until_the_kept_one_has_expired() {
    let rig = Rig::new(caching());
    let lagging = || reply(200, &[("date", "Sat, 01 Jan 2400 00:00:00 GMT")], "lagging");
    rig.feed(get(&[]), reply(200, &[("date", "Sat, 01 Jan 2400 00:00:09 GMT")], "newest")).await;
    rig.feed(get(&[]), lagging()).await;
    assert_eq!(rig.stale(get(&[])).await.unwrap(), "newest");
    advance(600 * SECOND).await;
    rig.feed(get(&[]), lagging()).await;
    assert_eq!(rig.stale(get(&[])).await.unwrap(), "lagging");
}

#[tokio::test(start_paused = true)]
async fn age_includes_the_time_that_the_reply_took() {
    let rig = Rig::new(caching());
    let slow = rig.start(get(&[]), reply(200, &[("age", "7")], "good"));
    advance(5 * SECOND).await;
    text(slow.await).await;
    assert_eq!(rig.during_outage(get(&[])).await.headers()["age"], "12");
}
