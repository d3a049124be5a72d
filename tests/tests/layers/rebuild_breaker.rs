//! What a rebuilt circuit breaker keeps.

use std::sync::mpsc;

use tokio::time::advance;
use tower_weir::circuit_breaker::{CircuitBreakerBuilder, CircuitState};
use tower_weir::{CircuitBreakerLayer, key};
use weir_tests::SECOND;

use crate::rebuild::{ALICE, BOB, Mountable};

const FAILS: (&str, &str) = ("x-status", "500");

fn touchy() -> CircuitBreakerBuilder {
    CircuitBreakerLayer::builder().minimum_calls(1)
}

fn by_calls(calls: usize) -> CircuitBreakerBuilder {
    CircuitBreakerLayer::builder().count_window(calls).minimum_calls(4)
}

fn by_seconds(seconds: u32) -> CircuitBreakerBuilder {
    CircuitBreakerLayer::builder().time_window(seconds * SECOND).minimum_calls(4)
}

async fn failures_to_open(layer: &CircuitBreakerLayer) -> usize {
    let mut failures = 0;
    while layer.status(&[FAILS]).await == 500 && failures < 1000 {
        failures += 1;
    }
    failures
}

#[tokio::test(start_paused = true)]
async fn open_circuit_stays_open_for_its_time_and_a_forced_one_until_reset() {
    let old = touchy().open_for(10 * SECOND).build().unwrap();
    old.status(&[FAILS]).await;
    let new = touchy().open_for(SECOND).count_window(5).rebuild(&old).unwrap();
    advance(9 * SECOND).await;
    assert_eq!((new.status(&[]).await, new.pressure().level()), (503, 1.0));
    advance(SECOND).await;
    assert_eq!((new.status(&[]).await, old.state()), (200, CircuitState::Closed));

    new.force_open();
    let keyed = touchy().key(key::header("x-user")).rebuild(&new).unwrap();
    assert_eq!((keyed.status(&[ALICE]).await, keyed.state()), (503, CircuitState::ForcedOpen));
}

#[tokio::test(start_paused = true)]
async fn changed_window_keeps_the_calls_that_it_would_hold() {
    // Ten successes, and ten more 20 s later. A failure is needed for each that is still in the window.
    let cases = [
        (by_calls(100), by_calls(100), 20),
        (by_calls(100), by_calls(6), 3),
        (by_calls(100), by_seconds(5), 20),
        (by_seconds(60), by_seconds(600), 20),
        (by_seconds(60), by_seconds(5), 10),
        (by_seconds(60), by_calls(100), 20),
        (by_seconds(60), by_calls(6), 3),
        (by_seconds(5), by_calls(100), 10),
    ];
    for (case, (old, new, failures)) in cases.into_iter().enumerate() {
        let old = old.build().unwrap();
        old.passes(10, &[]).await;
        advance(20 * SECOND).await;
        old.passes(10, &[]).await;
        assert_eq!(failures_to_open(&new.rebuild(&old).unwrap()).await, failures, "case {case}");
    }
}

#[tokio::test(start_paused = true)]
async fn failures_carry_over_from_a_time_window_to_a_count() {
    let old = by_seconds(60).build().unwrap();
    old.passes(10, &[]).await;
    old.passes(7, &[FAILS]).await;
    assert_eq!(failures_to_open(&by_calls(100).rebuild(&old).unwrap()).await, 3);
}

#[tokio::test(start_paused = true)]
async fn widened_window_counts_further_successes() {
    let old = by_calls(4).build().unwrap();
    old.passes(4, &[]).await;
    let new = by_calls(100).rebuild(&old).unwrap();
    new.passes(16, &[]).await;
    assert_eq!(failures_to_open(&new).await, 20);
}

#[tokio::test(start_paused = true)]
async fn listeners_are_replaced_and_subscribers_stay() {
    let (heard, hears) = mpsc::channel();
    let telling = |name| {
        let heard = heard.clone();
        touchy().on_state_change(move |change| heard.send((name, change.to)).unwrap())
    };
    let old = telling("old").build().unwrap();
    let mut subscriber = old.subscribe();
    telling("new").rebuild(&old).unwrap().status(&[FAILS]).await;
    assert_eq!(hears.try_iter().collect::<Vec<_>>(), [("new", CircuitState::Open)]);
    assert_eq!(subscriber.try_recv().unwrap().to, CircuitState::Open);
}

#[tokio::test(start_paused = true)]
async fn timeout_and_slow_call_come_and_go() {
    let (slow, builder) = ([("x-takes-ms", "2000")], CircuitBreakerLayer::builder);
    let timed = builder().timeout(SECOND).rebuild(&builder().build().unwrap()).unwrap();
    assert_eq!(timed.status(&slow).await, 504);
    let patient = builder().slow_call(SECOND).minimum_calls(2).failure_rate(1.0).slow_call_rate(0.5);
    let patient = patient.rebuild(&timed).unwrap();
    assert_eq!((patient.status(&slow).await, patient.state()), (200, CircuitState::Open));
}

#[tokio::test(start_paused = true)]
async fn keys_keep_their_circuits_under_a_new_cap() {
    let keyed = |keys| touchy().key(key::header("x-user")).max_keys(keys);
    let old = keyed(1).build().unwrap();
    old.status(&[ALICE, FAILS]).await;
    assert!(old.circuit("bob").is_none());
    let new = keyed(2).rebuild(&old).unwrap();
    new.status(&[BOB, FAILS]).await;
    assert_eq!([new.status(&[ALICE]).await, new.status(&[BOB]).await], [503; 2]);
    assert_eq!(touchy().rebuild(&new).unwrap().status(&[ALICE]).await, 200);
}

#[tokio::test(start_paused = true)]
async fn open_circuit_holds_every_new_key_until_it_closes() {
    let old = touchy().build().unwrap();
    old.status(&[FAILS]).await;
    let new = touchy().key(key::header("x-user")).rebuild(&old).unwrap();
    assert_eq!(new.status(&[ALICE]).await, 503);
    advance(10 * SECOND).await;
    assert_eq!([new.status(&[ALICE]).await, new.status(&[ALICE, FAILS]).await], [200, 500]);
    assert_eq!([new.status(&[ALICE]).await, new.status(&[BOB]).await], [503, 200]);
}
