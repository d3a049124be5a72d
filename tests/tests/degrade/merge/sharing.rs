//! Who gets a copy of which reply.

use std::collections::HashSet;

use axum::body::Body;
use futures_util::stream;
use http::Request;
use tokio::time::sleep;
use tower_weir::{Priority, key};
use weir_tests::{MILLISECOND, SECOND, get};

use super::rig::{CALL, Got, Site, assert_all, merging, numbered, slowest};
use crate::rig::{Headers, caching, reply, request, request_with};

fn distinct(got: &[Got]) -> usize {
    got.iter().map(|got| &got.body).collect::<HashSet<_>>().len()
}

#[tokio::test(start_paused = true)]
async fn five_hundred_at_once_on_a_cold_key_make_one_call() {
    let site = Site::new(merging(), |call, _| Ok(reply(200, &[("etag", "\"a\"")], format!("call {call}"))));
    let crowd = site.crowd(500, &[]);
    assert_eq!(site.layer.stats().waiting, 499);
    let got = crowd.await;
    assert_all(&got, 200, "call 1", CALL);
    assert!(got.iter().all(|got| got.headers["etag"] == "\"a\"" && !got.headers.contains_key("x-degraded")));
    let stats = site.layer.stats();
    assert_eq!((site.calls(), stats.admitted, stats.merged), (1, 1, 499));
    assert_eq!((stats.waited, stats.waiting, stats.degraded, stats.refused), (499, 0, 0, 0));
    // What is kept does not answer for a healthy backend.
    assert_all(&site.crowd(3, &[]).await, 200, "call 2", CALL);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_merged_without_the_option() {
    let site = Site::new(caching(), numbered);
    assert_eq!(distinct(&site.crowd(5, &[]).await), 5);
}

#[tokio::test(start_paused = true)]
async fn request_that_is_not_a_plain_get_of_the_same_resource_neither_leads_nor_follows() {
    let headers = [
        ("authorization", "Bearer a"),
        ("cookie", "a=b"),
        ("x-api-key", "a"),
        ("cache-control", "no-cache"),
        ("cache-control", "no-store"),
        ("cache-control", "max-age=0"),
        ("pragma", "no-cache"),
        ("range", "bytes=0-1"),
        ("if-none-match", "\"a\""),
        ("if-match", "\"a\""),
        ("upgrade", "websocket"),
        ("content-length", "3"),
        ("host", "other.example"),
    ];
    let others = || {
        let lines = [("HEAD", "/"), ("POST", "/"), ("GET", "/?page=2")].map(|(method, uri)| request(method, uri));
        headers.map(|header| get(&[header])).into_iter().chain(lines)
    };
    let pairs = others().map(|other| [other, get(&[])]).chain(others().map(|other| [get(&[]), other]));
    for pair in pairs {
        let (site, case) = (Site::new(merging(), numbered), format!("{pair:?}"));
        let [_, second] = pair.map(|request| site.send(request));
        assert_eq!(site.calls(), 2, "{case}");
        assert_eq!(second.await.unwrap().body, "call 2");
    }
}

#[tokio::test(start_paused = true)]
async fn followers_of_an_unshareable_reply_call_together_and_later_ones_do_not_wait() {
    let cases: [(u16, Headers<'static>); 11] = [
        (200, &[("set-cookie", "id=1")]),
        (200, &[("cache-control", "private")]),
        (200, &[("cache-control", "no-store")]),
        (200, &[("cache-control", "no-cache")]),
        (200, &[("cache-control", "max-age=0, must-revalidate")]),
        (200, &[("vary", "*")]),
        (200, &[("content-type", "text/event-stream")]),
        (302, &[]),
        (401, &[]),
        (403, &[]),
        (404, &[]),
    ];
    for (status, headers) in cases {
        let site = Site::new(merging(), move |call, _| Ok(reply(status, headers, format!("call {call}"))));
        // Which wait to see the first reply, then know better, and then have forgotten.
        for (pause, took) in [(SECOND, 2 * CALL), (9 * SECOND, CALL), (9 * SECOND, CALL), (10 * SECOND, 2 * CALL)] {
            sleep(pause).await;
            let got = site.crowd(20, &[]).await;
            assert_eq!((distinct(&got), slowest(&got)), (20, took), "{status} {headers:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn merging_resumes_with_the_first_reply_that_could_be_shared() {
    let site =
        Site::new(merging(), |call, _| Ok(reply(if call <= 3 { 404 } else { 200 }, &[], format!("call {call}"))));
    site.crowd(3, &[]).await;
    site.crowd(1, &[]).await;
    assert_all(&site.crowd(20, &[]).await, 200, "call 5", CALL);
}

#[tokio::test(start_paused = true)]
async fn body_over_the_limit_is_not_shared() {
    let cases: [(Headers<'static>, &str, usize); 3] =
        [(&[], "12345678", 1), (&[], "123456789", 5), (&[("content-length", "9")], "123456789", 5)];
    for (headers, body, calls) in cases {
        let site = Site::new(merging().max_body_bytes(8), move |_, _| {
            let parts = [&body[..4], &body[4..]].map(Ok::<_, std::io::Error>);
            Ok(reply(200, headers, Body::from_stream(stream::iter(parts))))
        });
        let got = site.crowd(5, &[]).await;
        assert!(got.iter().all(|got| got.body == body) && slowest(&got) <= 2 * CALL);
        assert_eq!(site.calls(), calls);
    }
}

#[tokio::test(start_paused = true)]
async fn each_variant_makes_one_call() {
    let site = Site::new(merging(), |_, request| {
        let language = request.headers()["accept-language"].to_str().unwrap().to_owned();
        Ok(reply(200, &[("vary", "accept-language")], language))
    });
    // The second time, the kept reply tells what to sort them by.
    for (calls, took) in [(3, 2 * CALL), (6, CALL)] {
        let crowds = ["en", "de", "fr"].map(|language| (language, site.crowd(10, &[("accept-language", language)])));
        for (language, crowd) in crowds {
            assert_all(&crowd.await, 200, language, if language == "en" { CALL } else { took });
        }
        assert_eq!(site.calls(), calls);
    }
}

#[tokio::test(start_paused = true)]
async fn with_a_key_each_user_shares_only_with_themselves() {
    let site = Site::new(merging().key(key::header("x-user")), |call, _| {
        Ok(reply(200, &[("cache-control", "private")], format!("call {call}")))
    });
    let [ann, bob] = ["ann", "bob"].map(|user| site.crowd(10, &[("x-user", user), ("cookie", user)]));
    assert_all(&ann.await, 200, "call 1", CALL);
    assert_all(&bob.await, 200, "call 2", CALL);
}

#[tokio::test(start_paused = true)]
async fn important_request_does_not_follow_a_lesser_one() {
    let site = Site::new(merging(), numbered);
    let at = |priority: Priority| site.send(Request::builder().extension(priority).body(()).unwrap());
    let [_, _, _, last] = [Priority::LOW, Priority::HIGH, Priority::LOW, Priority::HIGH].map(at);
    assert_eq!((last.await.unwrap().body.as_str(), site.calls()), ("call 2", 2));
}

#[tokio::test(start_paused = true)]
async fn read_after_a_write_does_not_join_a_call_from_before_it() {
    // A write that failed or was cancelled may have been carried out. One that was rejected was not.
    for (status, is_cancelled, later) in [(204, false, 3), (500, false, 3), (204, true, 3), (405, false, 1)] {
        let site = Site::new(merging(), move |call, request| match request.method().is_safe() {
            true => numbered(call, request),
            false => Ok(reply(status, &[], "")),
        });
        let before = site.crowd(5, &[]);
        let write = site.send(request_with("PUT", "/", &[("x-takes-ms", "10")]));
        if is_cancelled {
            write.abort();
        }
        sleep(20 * MILLISECOND).await;
        let after = site.crowd(5, &[]).await;
        assert!(after.iter().all(|got| got.body == format!("call {later}")), "{status}: {after:?}");
        assert_all(&before.await, 200, "call 1", CALL);
    }
}

#[tokio::test(start_paused = true)]
async fn user_with_a_key_sees_their_write_to_another_uri() {
    let site = Site::new(merging().key(key::header("x-user")), numbered);
    let read = |user| site.send(get(&[("x-user", user)]));
    let _earlier = ["ann", "bob"].map(read);
    site.send(request_with("POST", "/items", &[("x-user", "ann"), ("x-takes-ms", "10")])).await.unwrap();
    let [ann, bob] = ["ann", "bob"].map(read);
    assert_eq!([ann.await.unwrap().body, bob.await.unwrap().body], ["call 4", "call 2"]);
}
