//! Gauges, through changes, renames and drops.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{advance, sleep};
use tower::{Layer, Service};
use tower_weir::concurrency_limit::ConcurrencyLimitBuilder;
use tower_weir::{
    Adaptive, CircuitBreakerLayer, ConcurrencyLimitLayer, Enforcement, LeakyQueueLayer, Quota, RateLimitLayer, key,
};
use weir_tests::{Backend, SECOND, get, send, settle};

use crate::rig::{FAILS, SLOW, Scraper, repeat};

fn workers(name: &str, limit: usize) -> ConcurrencyLimitBuilder {
    ConcurrencyLimitLayer::builder().name(name).limit(limit).queue(10, 60 * SECOND)
}

/// In flight, waiting, and the limit.
fn load(scraper: &Scraper, name: &str) -> [f64; 3] {
    ["in_flight", "queue_depth", "concurrency_limit"].map(|gauge| scraper.value(gauge, &[name]))
}

fn circuits(scraper: &Scraper) -> [f64; 5] {
    ["closed", "open", "half_open", "forced_open", "forced_closed"].map(|state| scraper.value("circuits", &[state]))
}

#[tokio::test(start_paused = true)]
async fn slots_and_waiters_are_followed_through_every_way_out() {
    let layer = workers("db", 2).build().unwrap();
    let (scraper, service) = (Scraper::install(), layer.layer(Backend::default()));
    let replies = [(); 7].map(|()| send(&service, get(&[SLOW])));
    assert_eq!(load(&scraper, "db"), [2.0, 5.0, 2.0]);

    replies[0].abort();
    replies[6].abort();
    settle().await;
    assert_eq!(load(&scraper, "db"), [2.0, 3.0, 2.0]);
    layer.set_limit(3);
    settle().await;
    assert_eq!(load(&scraper, "db"), [3.0, 2.0, 3.0]);
    layer.set_enforcement(Enforcement::Shadow);
    settle().await;
    assert_eq!(load(&scraper, "db"), [5.0, 0.0, 3.0]);
    sleep(2 * SECOND).await;
    assert_eq!(load(&scraper, "db"), [0.0, 0.0, 3.0]);
}

#[tokio::test(start_paused = true)]
async fn reclaimed_body_leaves_the_slots_once() {
    let scraper = Scraper::install();
    let service = workers("db", 1).hold_through_body(SECOND).build().unwrap().layer(Backend::default());
    let stalled = send(&service, get(&[])).await.unwrap();
    assert_eq!(scraper.value("in_flight", &[]), 1.0);
    repeat(1, &service, &[]).await;
    drop(stalled);
    assert_eq!(scraper.value("in_flight", &[]), 0.0);
}

#[tokio::test(start_paused = true)]
async fn adaptive_limit_is_shown_as_it_moves() {
    let scraper = Scraper::install();
    let layer = ConcurrencyLimitLayer::builder().adaptive(Adaptive::aimd(SECOND).initial(100)).build().unwrap();
    repeat(2, &layer.layer(Backend::default()), &[FAILS]).await;
    assert_eq!(scraper.value("concurrency_limit", &[]), 81.0);
}

#[tokio::test(start_paused = true)]
async fn rate_limit_and_leaky_queue_show_their_waiters() {
    let scraper = Scraper::install();
    let rate = RateLimitLayer::builder().quota(Quota::exact(3, 10 * SECOND)).max_wait(60 * SECOND).build().unwrap();
    let service = (rate, LeakyQueueLayer::builder().rate(1, SECOND).build().unwrap()).layer(Backend::default());
    let depths = || ["rate_limit", "leaky_queue"].map(|kind| scraper.value("queue_depth", &[kind]));
    let _replies = [(); 4].map(|()| send(&service, get(&[])));
    assert_eq!(depths(), [1.0, 2.0]);
    sleep(20 * SECOND).await;
    assert_eq!(depths(), [0.0, 0.0]);
}

#[tokio::test(start_paused = true)]
async fn namesakes_add_up_and_each_takes_its_part_along() {
    let scraper = Scraper::install();
    let (first, second) = (workers("db", 1).build().unwrap(), workers("db", 10).build().unwrap());
    let _replies = [&first, &first, &second].map(|layer| send(&layer.layer(Backend::default()), get(&[SLOW])));
    assert_eq!(load(&scraper, "db"), [2.0, 1.0, 11.0]);

    let _dry_run = workers("db", 20).build().unwrap();
    let second = workers("db", 20).rebuild(&second).unwrap();
    workers("cache", 1).hold_through_body(Duration::ZERO).rebuild(&first).unwrap_err();
    assert_eq!(load(&scraper, "db"), [2.0, 1.0, 21.0]);

    let renamed = workers("cache", 1).rebuild(&first).unwrap();
    assert_eq!([load(&scraper, "db"), load(&scraper, "cache")], [[1.0, 0.0, 20.0], [1.0; 3]]);
    sleep(3 * SECOND).await;
    drop((first, renamed));
    assert_eq!([load(&scraper, "db"), load(&scraper, "cache")], [[0.0, 0.0, 20.0], [0.0; 3]]);
    drop(second);
}

#[test]
fn renames_while_threads_take_slots_leave_no_trace() {
    let scraper = Scraper::install();
    let mut layer = workers("even", 5).build().unwrap();
    let service = layer.layer(Backend::default());
    let call = || drop(service.clone().call(get(&[])).now_or_never().unwrap());
    call();
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_over.load(SeqCst) {
                    call();
                }
            });
        }
        for name in ["odd", "even"].repeat(200) {
            layer = workers(name, 5).rebuild(&layer).unwrap();
        }
        is_over.store(true, SeqCst);
    });
    assert_eq!([load(&scraper, "even"), load(&scraper, "odd")], [[0.0, 0.0, 5.0], [0.0; 3]]);
}

#[tokio::test(start_paused = true)]
async fn lone_circuit_is_in_one_state_at_a_time() {
    let scraper = Scraper::install();
    let layer = CircuitBreakerLayer::builder().minimum_calls(2).open_for(SECOND).build().unwrap();
    let service = layer.layer(Backend::default());
    repeat(1, &service, &[FAILS]).await;
    assert_eq!(circuits(&scraper), [1.0, 0.0, 0.0, 0.0, 0.0]);
    repeat(1, &service, &[FAILS]).await;
    assert_eq!(circuits(&scraper), [0.0, 1.0, 0.0, 0.0, 0.0]);
    advance(SECOND).await;
    repeat(1, &service, &[]).await;
    assert_eq!(circuits(&scraper), [0.0, 0.0, 1.0, 0.0, 0.0]);
    layer.force_closed();
    assert_eq!(circuits(&scraper), [0.0, 0.0, 0.0, 0.0, 1.0]);
    drop((layer, service));
    assert_eq!(circuits(&scraper), [0.0; 5]);
}

#[tokio::test(start_paused = true)]
async fn keyed_circuits_are_counted_by_state_until_they_are_forgotten() {
    let scraper = Scraper::install();
    let layer = CircuitBreakerLayer::builder().key(key::header("x-host")).minimum_calls(1).max_keys(3);
    let layer = layer.build().unwrap();
    let service = layer.layer(Backend::default());
    for (host, status) in [("a", "200"), ("b", "200"), ("c", "500")] {
        repeat(1, &service, &[("x-host", host), ("x-status", status)]).await;
    }
    assert_eq!((circuits(&scraper), layer.stats().keys), ([2.0, 1.0, 0.0, 0.0, 0.0], 3));
    advance(60 * SECOND).await;
    repeat(1, &service, &[("x-host", "d")]).await;
    layer.force_open();
    assert_eq!(circuits(&scraper), [1.0, 1.0, 0.0, 1.0, 0.0]);

    layer.reset();
    let _unkeyed = CircuitBreakerLayer::builder().rebuild(&layer).unwrap();
    drop((layer, service));
    assert_eq!(circuits(&scraper), [1.0, 0.0, 0.0, 0.0, 0.0]);
}
