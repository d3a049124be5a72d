//! How much the cache holds, and what it does with streams.

use std::io;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use weir_tests::get;

use crate::rig::{Headers, Rig, caching, reply, request};

fn data(text: &str) -> io::Result<Frame<Bytes>> {
    Ok(Frame::data(text.to_owned().into()))
}

fn frames(frames: Vec<io::Result<Frame<Bytes>>>) -> Body {
    Body::new(StreamBody::new(stream::iter(frames)))
}

#[tokio::test(start_paused = true)]
async fn cache_fed_ten_times_its_bound_stays_within_it() {
    for (bound, size) in [(1 << 20, 10_000), (1 << 20, 1 << 18), (20_000, 50), (16 << 20, 100_000)] {
        let rig = Rig::new(caching().cache_bytes(bound));
        let pages = || (0..10 * bound / size).map(|page| request("GET", &format!("/{page}")));
        for page in pages() {
            rig.feed(page, reply(200, &[], "x".repeat(size))).await;
            assert!(rig.0.stats().cached_bytes <= bound as u64);
        }
        // Counted from outside too, in case the cache's own figure is wrong.
        let mut replayed = 0;
        for page in pages() {
            replayed += rig.stale(page).await.map_or(0, |body| body.len());
        }
        assert!(replayed > 0 && replayed <= bound, "{replayed} of {bound}");
    }
}

#[tokio::test(start_paused = true)]
async fn popular_reply_survives_a_scan_of_other_pages() {
    let rig = Rig::new(caching().cache_bytes(1 << 20));
    for page in 0..1000 {
        if page % 20 == 0 && page < 900 {
            rig.feed(get(&[]), reply(200, &[], "popular")).await;
        }
        rig.feed(request("GET", &format!("/{page}")), reply(200, &[], "x".repeat(20_000))).await;
    }
    assert_eq!(rig.stale(get(&[])).await.as_deref(), Some("popular"));
}

#[tokio::test(start_paused = true)]
async fn only_a_whole_body_within_the_entry_size_is_kept() {
    let trailers = || Ok(Frame::trailers(Default::default()));
    let broken = || Err(io::Error::other("reset"));
    let four: Headers<'_> = &[("content-length", "4")];
    let cases = [
        ("whole", &[][..], vec![data("ab"), data("cd")], Some("abcd")),
        ("whole and stated", four, vec![data("ab"), data("cd")], Some("abcd")),
        ("empty", &[], vec![], Some("")),
        ("largest", &[], vec![data("abcd"), data("efgh")], Some("abcdefgh")),
        ("too large", &[], vec![data("abcd"), data("efghi")], None),
        ("broken", &[], vec![data("ab"), broken()], None),
        ("broken at the stated length", four, vec![data("abcd"), broken()], None),
        ("shorter than stated", four, vec![data("ab")], None),
        ("longer than stated", four, vec![data("abcd"), data("e")], None),
        ("with trailers", four, vec![data("abcd"), trailers()], None),
    ];
    for (case, headers, body, kept) in cases {
        let rig = Rig::new(caching().max_body_bytes(8));
        let read = rig.answer(get(&[]), reply(200, headers, frames(body))).await.collect().await;
        assert_eq!(read.is_err(), case.starts_with("broken"));
        assert_eq!(rig.stale(get(&[])).await.as_deref(), kept, "{case}");
    }
}

fn unfinished(text: &str) -> Body {
    Body::new(StreamBody::new(stream::iter([data(text)]).chain(stream::pending())))
}

#[tokio::test(start_paused = true)]
async fn stream_is_never_held_back_and_its_start_does_not_replace_the_last_good_reply() {
    let rig = Rig::new(caching());
    assert!(rig.keeps(&[], &[]).await);
    let mut response = rig.answer(get(&[]), reply(200, &[], unfinished("start"))).now_or_never().unwrap();
    assert_eq!(response.frame().now_or_never().unwrap().unwrap().unwrap().into_data().unwrap(), "start");
    drop(response);
    assert_eq!(rig.stale(get(&[])).await.unwrap(), "good");
}

#[tokio::test(start_paused = true)]
async fn replies_that_are_still_arriving_have_a_bound_of_their_own() {
    let rig = Rig::new(caching().cache_bytes(40_000));
    let mut stalled = Vec::new();
    for _ in 0..4 {
        let mut response = rig.answer(request("GET", "/big"), reply(200, &[], unfinished(&"x".repeat(10_000)))).await;
        response.frame().await.unwrap().unwrap();
        stalled.push(response);
    }
    assert!(!rig.keeps(&[], &[]).await);
    drop(stalled);
    assert!(rig.keeps(&[], &[]).await);
}
