//! What opens a closed circuit.

use std::collections::VecDeque;

use tokio::time::{Instant, advance, timeout};
use tower::Layer;
use tower_weir::circuit_breaker::CircuitState::{Closed, Open};
use tower_weir::{ConcurrencyLimitLayer, Reason};
use weir_tests::{Backend, MILLISECOND, SECOND, get, reason, send};

use crate::rig::{Rig, builder};

#[tokio::test(start_paused = true)]
async fn long_healthy_past_does_not_delay_opening() {
    let rig = Rig::new(builder().count_window(100).failure_rate(0.5));
    assert_eq!(rig.calls(100_000, "200").await, 100_000);
    assert_eq!(rig.calls(100, "500").await, 50);
}

#[tokio::test(start_paused = true)]
async fn threshold_of_all_calls_opens_at_the_minimum() {
    assert_eq!(Rig::new(builder().failure_rate(1.0).minimum_calls(7)).calls(100, "500").await, 7);
}

#[tokio::test(start_paused = true)]
async fn count_window_opens_exactly_when_a_plain_model_does() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let (size, percent) = (random.usize(1..30), random.usize(1..=100));
        let minimum = random.usize(1..=size);
        let rig = Rig::new(builder().count_window(size).minimum_calls(minimum).failure_rate(percent as f64 / 100.0));
        let mut window = VecDeque::new();
        for call in 0..200 {
            let fails = random.usize(..200) < call;
            rig.calls(1, if fails { "500" } else { "200" }).await;
            window.push_front(fails);
            window.truncate(size);
            let failures = window.iter().filter(|&&failed| failed).count();
            let opens = window.len() >= minimum && failures * 100 >= percent * window.len();
            assert_eq!(rig.state() == Open, opens, "{percent}% of {window:?}");
            if opens {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn time_window_counts_only_recent_calls() {
    for length in [300 * MILLISECOND, 10 * SECOND, 3600 * SECOND] {
        for (pause, state) in [(length * 9 / 10, Open), (length, Closed)] {
            let rig = Rig::new(builder().time_window(length).minimum_calls(4));
            rig.calls(3, "500").await;
            advance(pause).await;
            rig.calls(1, "500").await;
            assert_eq!(rig.state(), state, "{pause:?} of {length:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn failures_in_a_row_open_and_a_success_ends_the_run() {
    let rig = Rig::new(builder().consecutive_failures(3));
    rig.calls(100, "200").await;
    rig.calls(2, "500").await;
    rig.calls(1, "200").await;
    assert_eq!(rig.calls(10, "500").await, 3);
}

#[tokio::test(start_paused = true)]
async fn slow_calls_open_at_their_own_rate() {
    let rig = Rig::new(builder().count_window(4).slow_call(SECOND).slow_call_rate(0.75));
    for (millis, state) in [("1000", Closed), ("1000", Closed), ("1001", Closed), ("1001", Closed), ("1001", Open)] {
        assert_eq!(rig.start(millis, "200").await.unwrap().status(), 200);
        assert_eq!(rig.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn dropped_call_is_slow_only_after_the_slow_call_time() {
    let rig = Rig::new(builder().minimum_calls(3).slow_call(SECOND));
    // Had the early drops counted as successes, three late ones would be too few.
    for (count, patience, state) in [(10, SECOND / 2, Closed), (2, 2 * SECOND, Closed), (1, 2 * SECOND, Open)] {
        for _ in 0..count {
            timeout(patience, rig.call(&[("x-takes-ms", "600000")])).await.unwrap_err();
        }
        assert_eq!(rig.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn timeout_answers_504_and_counts_as_a_failure() {
    let rig = Rig::new(builder().timeout(SECOND).consecutive_failures(2));
    assert_eq!(rig.start("999", "200").await.unwrap().status(), 200);
    for state in [Closed, Open] {
        let start = Instant::now();
        assert_eq!(reason(&rig.start("5000", "200").await.unwrap()), Some(Reason::TimedOut));
        assert_eq!((start.elapsed(), rig.state()), (SECOND, state));
    }
}

#[tokio::test(start_paused = true)]
async fn refusals_by_an_inner_limit_leave_it_closed() {
    let breaker = builder().minimum_calls(2).consecutive_failures(2).build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().limit(1).build().unwrap();
    let service = breaker.layer(workers.layer(Backend::default()));
    for reply in [(); 200].map(|()| send(&service, get(&[("x-takes-ms", "10")]))) {
        reply.await.unwrap();
    }
    assert_eq!((workers.stats().refused, breaker.state()), (199, Closed));
}

#[tokio::test(start_paused = true)]
async fn handler_that_panics_is_a_failure() {
    let rig = Rig::new(builder().consecutive_failures(1));
    // The backend panics on a status that HTTP does not have.
    assert!(rig.start("1", "0").await.unwrap_err().is_panic());
    assert_eq!(rig.state(), Open);
}
