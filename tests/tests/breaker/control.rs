//! The handle: forcing, setters, events and pressure.

use std::sync::{Arc, Mutex, OnceLock};

use tokio::time::advance;
use tower_weir::circuit_breaker::CircuitState::{Closed, ForcedClosed, ForcedOpen, HalfOpen, Open};
use tower_weir::{CircuitBreakerLayer, Enforcement};
use weir_tests::SECOND;

use crate::rig::{Rig, builder};

#[tokio::test(start_paused = true)]
async fn forced_state_holds_until_reset() {
    let rig = Rig::new(builder().minimum_calls(2));
    rig.breaker.force_open();
    advance(3600 * SECOND).await;
    assert_eq!((rig.calls(10, "200").await, rig.state()), (0, ForcedOpen));
    rig.breaker.force_closed();
    assert_eq!((rig.calls(10, "500").await, rig.state()), (10, ForcedClosed));
    for _ in 0..2 {
        rig.breaker.reset();
        assert_eq!((rig.calls(10, "500").await, rig.state()), (2, Open));
    }
}

#[tokio::test(start_paused = true)]
async fn listeners_and_subscribers_hear_each_change_once_and_may_use_the_breaker() {
    let (handle, heard) = (Arc::new(OnceLock::<CircuitBreakerLayer>::new()), Arc::new(Mutex::new(Vec::new())));
    let (breaker, log) = (handle.clone(), heard.clone());
    let rig = Rig::new(builder().minimum_calls(2).on_state_change(move |change| {
        let breaker = breaker.get().unwrap();
        log.lock().unwrap().push((change.from, breaker.state(), breaker.stats().admitted));
    }));
    handle.set(rig.breaker.clone()).unwrap();
    let mut changes = rig.breaker.subscribe();
    rig.calls(10, "500").await;
    advance(10 * SECOND).await;
    rig.calls(10, "200").await;
    rig.breaker.reset();

    assert_eq!(*heard.lock().unwrap(), [(Closed, Open, 2), (Open, HalfOpen, 2), (HalfOpen, Closed, 4)]);
    let received: Vec<_> = std::iter::from_fn(|| changes.try_recv().ok()).map(|change| change.to).collect();
    assert_eq!(received, [Open, HalfOpen, Closed]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_failures_open_it_once() {
    let rig = Arc::new(Rig::new(builder().open_for(3600 * SECOND)));
    let mut changes = rig.breaker.subscribe();
    for caller in [(); 8].map(|()| rig.clone()).map(|rig| tokio::spawn(async move { rig.calls(200, "500").await })) {
        caller.await.unwrap();
    }
    assert_eq!((changes.try_recv().unwrap().to, changes.len()), (Open, 0));
    assert!((20..28).contains(&rig.backend.calls()));
}

#[tokio::test(start_paused = true)]
async fn setters_keep_the_window() {
    let rig = Rig::new(builder().count_window(10).failure_rate(0.9));
    rig.calls(7, "200").await;
    rig.calls(3, "500").await;
    rig.breaker.set_failure_rate(0.4).unwrap();
    rig.breaker.set_open_for(3 * SECOND).unwrap();
    assert_eq!(rig.calls(10, "500").await, 1);
    assert_eq!(rig.call(&[]).await.headers()["retry-after"], "3");

    rig.breaker.reset();
    rig.breaker.set_slow_call(SECOND).unwrap();
    rig.breaker.set_slow_call_rate(0.1).unwrap();
    rig.calls(9, "200").await;
    rig.start("2000", "200").await.unwrap();
    assert_eq!(rig.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn in_shadow_it_opens_but_neither_refuses_nor_times_out() {
    let rig = Rig::new(builder().minimum_calls(2).timeout(SECOND).enforcement(Enforcement::Shadow));
    assert_eq!(rig.start("5000", "500").await.unwrap().status(), 500);
    assert_eq!((rig.calls(10, "500").await, rig.state(), rig.breaker.stats().would_refuse), (10, Open, 9));
}

#[tokio::test(start_paused = true)]
async fn pressure_rises_to_one_and_fades_after_the_open_time() {
    let rig = Rig::new(builder().count_window(8));
    let pressure = rig.breaker.pressure();
    rig.calls(8, "200").await;
    for level in [0.0, 0.5, 1.0] {
        assert_eq!(pressure.level(), level);
        rig.calls(2, "500").await;
    }
    advance(10 * SECOND).await;
    assert_eq!(pressure.level(), 1.0);
    advance(3 * SECOND).await;
    assert!(pressure.level() < 0.01);
}
