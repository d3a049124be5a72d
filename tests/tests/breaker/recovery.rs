//! From open, through half-open, to closed.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{advance, sleep};
use tower::Layer;
use tower_weir::circuit_breaker::CircuitState::{Closed, HalfOpen, Open};
use tower_weir::{ConcurrencyLimitLayer, Reason, Rejection};
use weir_tests::{Backend, MILLISECOND, SECOND, get, reason, send, settle};

use crate::rig::{Rig, builder};

async fn time_left_open(rig: &Rig) -> Duration {
    rig.call(&[]).await.extensions().get::<Rejection>().unwrap().retry_after().unwrap()
}

#[tokio::test(start_paused = true)]
async fn open_circuit_tells_the_time_left_and_then_recovers_by_itself() {
    let rig = Rig::tripped(builder().open_for(5 * SECOND)).await;
    advance(4999 * MILLISECOND).await;
    assert_eq!(time_left_open(&rig).await, MILLISECOND);
    advance(MILLISECOND).await;
    for state in [HalfOpen, Closed] {
        assert_eq!((rig.calls(1, "200").await, rig.state()), (1, state));
    }
    assert_eq!(rig.calls(5, "500").await, 2, "the window starts afresh");
}

#[tokio::test(start_paused = true)]
async fn at_most_ten_probes_run_by_default() {
    let rig = Rig::new(builder());
    let before = rig.calls(100, "500").await;
    advance(10 * SECOND).await;
    for reply in [(); 100].map(|()| rig.start("50", "200")) {
        reply.await.unwrap();
    }
    assert_eq!((rig.backend.calls() - before, rig.state()), (10, Closed));
}

#[tokio::test(start_paused = true)]
async fn probes_are_judged_together() {
    for (failures, state) in [(1, Closed), (2, Open)] {
        let rig = Rig::tripped(builder().probes(4)).await;
        advance(10 * SECOND).await;
        rig.calls(failures, "500").await;
        rig.calls(4 - failures, "200").await;
        assert_eq!(rig.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn probe_that_is_dropped_or_hangs_gives_its_place_back() {
    for is_dropped in [true, false] {
        let rig = Rig::tripped(builder().probes(1)).await;
        advance(10 * SECOND).await;
        let probe = rig.start("600000", "200");
        assert_eq!(rig.calls(1, "200").await, 0);
        if is_dropped {
            probe.abort();
            settle().await;
        } else {
            sleep(10 * SECOND).await;
        }
        assert_eq!((rig.calls(1, "200").await, rig.state()), (1, Closed));
    }
}

#[tokio::test(start_paused = true)]
async fn probe_refused_further_in_gives_its_place_back() {
    let rig = Rig::tripped(builder().probes(1)).await;
    advance(10 * SECOND).await;
    let full = rig.breaker.layer(ConcurrencyLimitLayer::builder().limit(0).build().unwrap().layer(Backend::default()));
    for _ in 0..3 {
        assert_eq!(reason(&send(&full, get(&[])).await.unwrap()), Some(Reason::OverConcurrency));
    }
    assert_eq!(rig.state(), HalfOpen);
    assert_eq!((rig.calls(1, "200").await, rig.state()), (1, Closed));
}

#[tokio::test(start_paused = true)]
async fn calls_from_before_it_opened_are_ignored() {
    let rig = Rig::new(builder().consecutive_failures(1).probes(1).open_for(2 * SECOND));
    let stragglers = [("1000", "200"), ("3000", "200"), ("9000", "500")];
    let [while_open, while_half_open, once_closed] = stragglers.map(|(millis, status)| rig.start(millis, status));
    rig.calls(1, "500").await;
    while_open.await.unwrap();
    assert_eq!(rig.state(), Open);
    sleep(SECOND).await;
    let _probe = rig.start("1500", "200");
    while_half_open.await.unwrap();
    assert_eq!(rig.state(), HalfOpen);
    once_closed.await.unwrap();
    assert_eq!(rig.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn open_time_doubles_up_to_its_bound_and_starts_over_after_closing() {
    let rig = Rig::tripped(builder().open_for(SECOND).max_open_for(5 * SECOND)).await;
    for seconds in [1, 2, 4].into_iter().chain([5; 70]) {
        assert_eq!(time_left_open(&rig).await, seconds * SECOND);
        advance(seconds * SECOND).await;
        rig.calls(2, "500").await;
    }
    advance(5 * SECOND).await;
    rig.calls(2, "200").await;
    rig.calls(2, "500").await;
    assert_eq!(time_left_open(&rig).await, SECOND);
}

#[tokio::test(start_paused = true)]
async fn jitter_spreads_open_times_and_only_lengthens_them() {
    fastrand::seed(3);
    let mut times = BTreeSet::new();
    for _ in 0..50 {
        times.insert(time_left_open(&Rig::tripped(builder().open_for(10 * SECOND).jitter(0.5)).await).await);
    }
    assert!((10 * SECOND..11 * SECOND).contains(times.first().unwrap()));
    assert!((14 * SECOND..15 * SECOND).contains(times.last().unwrap()));
}

#[tokio::test(start_paused = true)]
async fn traffic_returns_gradually_after_closing() {
    let rig = Rig::tripped(builder().ramp_up(10 * SECOND)).await;
    advance(10 * SECOND).await;
    rig.calls(2, "200").await;
    for share in [10, 55, 100] {
        let passed = rig.calls(100, "200").await;
        assert!(passed.abs_diff(share) <= 1, "{passed} passed, not {share}");
        assert_eq!(rig.state(), Closed);
        advance(5 * SECOND).await;
    }
    assert_eq!(rig.calls(100, "200").await, 100);
}
