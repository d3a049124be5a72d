//! What a rebuilt leaky queue and concurrency limit keep.

use std::time::Duration;

use tokio::time::{Instant, advance, sleep};
use tower::Layer;
use tower_weir::{Adaptive, ConcurrencyLimitLayer, LeakyQueueLayer, QueueOrder, key};
use weir_tests::{Backend, MILLISECOND, SECOND, get, send, settle};

use crate::rebuild::{ALICE, BOB, Mountable};

const SLOW: (&str, &str) = ("x-takes-ms", "10000");

#[tokio::test(start_paused = true)]
async fn waiters_keep_their_places_and_go_at_the_new_rate() {
    let old = LeakyQueueLayer::builder().rate(1, SECOND).build().unwrap();
    let (start, mut replies) = (Instant::now(), vec![old.start(&[]), old.start(&[]), old.start(&[])]);
    let new = LeakyQueueLayer::builder().rate(10, SECOND).capacity(3).max_wait(5 * SECOND).rebuild(&old).unwrap();
    assert_eq!((new.rate(), new.capacity(), new.max_wait()), ((10, SECOND), 3, 5 * SECOND));
    replies.push(new.start(&[]));
    assert_eq!((new.status(&[]).await, new.stats().waiting, old.pressure().level()), (503, 3, 2.0));
    for (reply, millis) in replies.into_iter().zip([0, 100, 200, 300]) {
        assert_eq!((reply.await.unwrap().status().as_u16(), start.elapsed().as_millis()), (200, millis));
    }
}

#[tokio::test(start_paused = true)]
async fn turns_stay_taken_when_the_burst_changes() {
    let builder = |burst| LeakyQueueLayer::builder().rate(1, SECOND).without_delay(burst).capacity(0);
    let old = builder(3).build().unwrap();
    assert_eq!(old.passes(9, &[]).await, 3);
    let new = builder(5).rebuild(&old).unwrap();
    old.set_rate(2, SECOND).unwrap();
    assert_eq!((new.passes(9, &[]).await, new.rate()), (2, (2, SECOND)));
}

#[tokio::test(start_paused = true)]
async fn queue_counts_its_waiters_when_a_key_is_added() {
    let builder = || LeakyQueueLayer::builder().rate(1, SECOND);
    let old = builder().build().unwrap();
    let (_, waiter) = (old.start(&[]), old.start(&[]));
    let new = builder().key(key::header("x-user")).max_waiting(1).rebuild(&old).unwrap();
    assert_eq!([new.status(&[ALICE]).await, new.status(&[ALICE]).await, new.status(&[BOB]).await], [200, 503, 200]);
    assert_eq!((waiter.await.unwrap().status().as_u16(), new.stats().waiting), (200, 0));
}

#[tokio::test(start_paused = true)]
async fn slots_stay_counted_when_a_key_comes_and_goes() {
    let builder = || ConcurrencyLimitLayer::builder().limit(3);
    let keyed = || builder().key(key::header("x-user")).limit_per_key(1);
    let plain = builder().build().unwrap();
    let first = plain.start(&[SLOW]);
    let with_key = keyed().rebuild(&plain).unwrap();
    let second = with_key.start(&[SLOW, ALICE]);
    assert_eq!((with_key.status(&[ALICE]).await, with_key.limit_per_key()), (429, Some(1)));

    let plain = builder().rebuild(&with_key).unwrap();
    let third = plain.start(&[SLOW, ALICE]);
    assert_eq!((plain.status(&[]).await, plain.stats().in_flight, plain.limit_per_key()), (503, 3, None));
    plain.set_limit_per_key(1).unwrap_err();

    let with_key = keyed().rebuild(&plain).unwrap();
    assert_eq!(with_key.status(&[ALICE]).await, 429);
    for reply in [first, second, third] {
        assert_eq!(reply.await.unwrap().status(), 200);
    }
    assert_eq!((with_key.stats().in_flight, with_key.status(&[ALICE]).await), (0, 200));
}

#[tokio::test(start_paused = true)]
async fn waiter_is_served_after_its_queue_is_removed() {
    let old = ConcurrencyLimitLayer::builder().limit(1).queue(5, 20 * SECOND).build().unwrap();
    let (_running, waiter) = (old.start(&[SLOW]), old.start(&[]));
    assert_eq!(old.queue(), (5, 20 * SECOND));
    let new = ConcurrencyLimitLayer::builder().limit(1).rebuild(&old).unwrap();
    assert_eq!((new.status(&[]).await, new.stats().waiting, new.queue()), (503, 1, (0, Duration::ZERO)));
    assert_eq!(waiter.await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn raised_limit_goes_to_the_waiters_first() {
    let builder = |limit| ConcurrencyLimitLayer::builder().limit(limit).queue(5, 20 * SECOND);
    let old = builder(1).build().unwrap();
    let _replies = [(); 4].map(|()| old.start(&[SLOW]));
    let new = builder(3).rebuild(&old).unwrap();
    settle().await;
    assert_eq!((new.stats().admitted, new.stats().in_flight, new.stats().waiting), (3, 3, 1));
}

#[tokio::test(start_paused = true)]
async fn standing_queue_returns_to_the_order_of_arrival() {
    let builder = |order| ConcurrencyLimitLayer::builder().limit(1).queue(100, SECOND).order(order);
    let old = builder(QueueOrder::Adaptive).build().unwrap();
    let _running = old.start(&[SLOW]);
    for _ in 0..20 {
        drop(old.start(&[]));
        sleep(100 * MILLISECOND).await;
    }
    assert_eq!(old.pressure().level(), 2.0);
    let new = builder(QueueOrder::Arrival).rebuild(&old).unwrap();
    drop(new.start(&[]));
    assert!(new.pressure().level() < 1.5);
}

#[tokio::test(start_paused = true)]
async fn held_body_is_reclaimed_after_holding_is_turned_off() {
    let builder = || ConcurrencyLimitLayer::builder().limit(1);
    let holding = builder().hold_through_body(5 * SECOND).rebuild(&builder().build().unwrap()).unwrap();
    let _stalled = send(&holding.layer(Backend::default()), get(&[])).await.unwrap();
    let new = builder().rebuild(&holding).unwrap();
    assert_eq!(new.status(&[]).await, 503);
    advance(5 * SECOND).await;
    let unread = send(&new.layer(Backend::default()), get(&[])).await.unwrap();
    assert_eq!((unread.status().as_u16(), new.stats().in_flight), (200, 0));
}

#[tokio::test(start_paused = true)]
async fn adaptive_limit_keeps_what_it_has_learned_within_its_new_range() {
    let (aimd, builder) = (Adaptive::aimd(SECOND).initial(100), ConcurrencyLimitLayer::builder);
    let mut layer = builder().adaptive(aimd).build().unwrap();
    layer.passes(2, &[("x-status", "500")]).await;
    for (adaptive, limit) in [(aimd, 81), (Adaptive::default(), 81), (Adaptive::default().max(50), 50), (aimd, 50)] {
        layer = builder().adaptive(adaptive).rebuild(&layer).unwrap();
        assert_eq!((layer.stats().limit, layer.is_adaptive()), (Some(limit), true));
    }
    let fixed = builder().limit(7).rebuild(&layer).unwrap();
    assert_eq!((fixed.stats().limit, fixed.is_adaptive()), (Some(7), false));
    assert_eq!(builder().adaptive(aimd).rebuild(&fixed).unwrap().stats().limit, Some(100));
}
