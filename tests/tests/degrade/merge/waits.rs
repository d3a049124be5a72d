//! How long followers wait, and how many.

use std::io;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use http::Response;
use tokio::time::{Instant, sleep};
use tower::Layer;
use tower_weir::{Deadline, DegradeLayer, Reason};
use weir_tests::{MILLISECOND, SECOND, get, send};

use super::rig::{CALL, Site, assert_all, merging, numbered, slowest};
use crate::rig::{caching, reply};

#[tokio::test(start_paused = true)]
async fn leader_whose_body_is_not_read_holds_followers_for_half_a_second() {
    let site = Site::new(merging(), numbered);
    let _unread = send(&site.layer.layer(site.backend.clone()), get(&[]));
    assert_all(&site.crowd(20, &[]).await, 200, "call 2", 2 * CALL + SECOND / 2);
}

#[tokio::test(start_paused = true)]
async fn broken_body_reaches_no_follower() {
    let site = Site::new(merging(), |call, request| match call {
        1 => Ok(reply(200, &[], Body::from_stream(stream::iter([Ok("half"), Err(io::Error::other("reset"))])))),
        _ => numbered(call, request),
    });
    let (leader, crowd) = (send(&site.layer.layer(site.backend.clone()), get(&[])), site.crowd(20, &[]));
    assert!(http_body_util::BodyExt::collect(leader.await.unwrap()).await.is_err());
    assert_all(&crowd.await, 200, "call 2", 2 * CALL);
}

#[tokio::test(start_paused = true)]
async fn endless_stream_holds_the_first_followers_briefly_and_later_ones_not_at_all() {
    let site = Site::new(merging(), |_, _| {
        Ok(reply(200, &[], Body::from_stream(stream::iter([io::Result::Ok("tick")]).chain(stream::pending()))))
    });
    let (service, mut open) = (site.layer.layer(site.backend.clone()), Vec::new());
    for took in [3 * CALL + SECOND, CALL] {
        let began = Instant::now();
        for response in [(); 10].map(|()| send(&service, get(&[]))) {
            open.push(response);
        }
        while !open.iter().all(|response| response.is_finished()) {
            sleep(10 * MILLISECOND).await;
            weir_tests::settle().await;
        }
        assert_eq!((began.elapsed(), site.calls()), (took, open.len()));
    }
}

#[tokio::test(start_paused = true)]
async fn followers_deadline_holds() {
    let site = Site::new(merging(), numbered);
    let mut hurried = get(&[]);
    hurried.extensions_mut().insert(Deadline::after(CALL / 2));
    let (leader, hurried) = (site.send(get(&[])), site.send(hurried).await.unwrap());
    assert_eq!((hurried.status, hurried.took), (504, CALL / 2));
    assert_eq!((leader.await.unwrap().status, site.layer.stats().refused_for(Reason::DeadlinePassed)), (200, 1));
}

#[tokio::test(start_paused = true)]
async fn time_budget_runs_from_a_followers_own_arrival_even_if_it_takes_over() {
    let budgeted = merging().time_budget(CALL / 2).fallback(|_, cause| Response::new(format!("{cause:?}").into()));
    let site = Site::new(budgeted, numbered);
    let early = site.crowd(5, &[]);
    sleep(CALL / 5).await;
    assert_all(&site.crowd(5, &[]).await, 200, "Slow", CALL / 2);
    assert_all(&early.await, 200, "Slow", CALL / 2);
    assert_eq!(site.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn follower_with_nothing_to_offer_waits_past_the_time_budget() {
    let site = Site::new(merging().time_budget(CALL / 2), numbered);
    assert_all(&site.crowd(5, &[]).await, 200, "call 1", CALL);
}

#[tokio::test(start_paused = true)]
async fn call_that_hangs_is_followed_only_for_the_longest_wait() {
    let site = Site::new(merging().max_follower_wait(SECOND), numbered);
    let _hung = site.send(get(&[("x-takes-ms", "3600000")]));
    assert_eq!(slowest(&site.crowd(3, &[]).await), SECOND + CALL);
    assert_all(&site.crowd(3, &[]).await, 200, "call 5", CALL);
}

#[tokio::test(start_paused = true)]
async fn requests_beyond_the_most_followers_call_the_backend() {
    let site = Site::new(merging().max_followers(10), numbered);
    for calls in [5, 10] {
        assert_eq!((slowest(&site.crowd(15, &[]).await), site.calls()), (CALL, calls));
    }
}

#[test]
fn settings_that_cannot_work_are_named() {
    for (builder, mend) in [
        (DegradeLayer::builder().merge_reads(), "add last_good"),
        (caching().max_followers(5), "add merge_reads"),
        (caching().max_follower_wait(SECOND), "add merge_reads"),
        (merging().max_followers(0), "max_followers is 0"),
        (merging().max_follower_wait(std::time::Duration::ZERO), "max_follower_wait is 0"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(mend), "{error}");
    }
}
