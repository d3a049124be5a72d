//! A circuit for each key.

use tokio::time::advance;
use tower::{Layer, ServiceExt};
use tower_weir::circuit_breaker::CircuitState::{Closed, Open};
use tower_weir::{Reason, Rejection, key};
use weir_tests::loopback::{client, request, serve};
use weir_tests::{Backend, SECOND, reason};

use crate::rig::{Rig, builder};

fn by_host(max_keys: usize) -> Rig {
    Rig::new(builder().key(key::header("host")).minimum_calls(2).open_for(60 * SECOND).max_keys(max_keys))
}

async fn refusal(rig: &Rig, host: &str, status: &str) -> Option<Reason> {
    reason(&rig.call(&[("host", host), ("x-status", status)]).await)
}

#[tokio::test]
async fn failing_upstream_does_not_cut_off_another() {
    let (failing, healthy) = (serve(Backend::default()).await, serve(Backend::default()).await);
    let breaker =
        builder().key_fn(|head| head.uri().port_u16().map(u64::from)).consecutive_failures(1).build().unwrap();
    let mut changes = breaker.subscribe();
    let client = breaker.for_client().layer(client());
    let mut doomed = request(failing, "/");
    doomed.headers_mut().insert("x-status", 500.into());
    assert_eq!(client.clone().oneshot(doomed).await.unwrap().status(), 500);

    assert!(client.clone().oneshot(request(failing, "/")).await.unwrap_err().is::<Rejection>());
    assert_eq!(client.oneshot(request(healthy, "/")).await.unwrap().status(), 200);
    assert_eq!(changes.try_recv().unwrap().key, Some(u64::from(failing.port()).into()));
}

#[tokio::test(start_paused = true)]
async fn flood_of_keys_stays_bounded_and_does_not_close_an_open_circuit() {
    for status in ["200", "500"] {
        let rig = by_host(20);
        refusal(&rig, "down", "500").await;
        refusal(&rig, "down", "500").await;
        for host in 0..1000 {
            assert_eq!(refusal(&rig, &host.to_string(), status).await, None);
            assert!(rig.breaker.stats().keys <= 20);
            advance(SECOND / 100).await;
        }
        assert_eq!(refusal(&rig, "down", "200").await, Some(Reason::CircuitOpen));
        assert_eq!(rig.breaker.stats().table_full, if status == "200" { 0 } else { 981 });
    }
}

#[tokio::test(start_paused = true)]
async fn host_that_is_rarely_called_still_trips() {
    let hourly = builder().key(key::header("host")).time_window(3600 * SECOND).minimum_calls(2);
    for (rig, pause) in [(by_host(20), 300 * SECOND), (Rig::new(hourly), 3000 * SECOND)] {
        refusal(&rig, "down", "500").await;
        advance(pause).await;
        refusal(&rig, "down", "500").await;
        assert_eq!(rig.breaker.circuit("down").unwrap().state(), Open);
    }
}

#[tokio::test(start_paused = true)]
async fn same_calls_get_the_same_verdict_with_and_without_a_key_however_sparse() {
    // The successes keep the first from opening, and bring the second to its minimum.
    for (successes, failures, admitted) in [(100, 60, 150), (10, 20, 20), (0, 30, 20)] {
        for pause in [SECOND / 100, 30 * SECOND, 86_400 * SECOND] {
            for settings in [builder(), builder().key(key::header("host")).max_keys(2)] {
                let rig = Rig::new(settings.open_for(100 * 86_400 * SECOND));
                // Fills the table, which alone is no reason to forget.
                drop(rig.breaker.circuit("other"));
                for call in 0..successes + failures {
                    advance(pause).await;
                    refusal(&rig, "rare", if call < successes { "200" } else { "500" }).await;
                }
                assert_eq!(rig.backend.calls(), admitted, "{successes} successes, {pause:?} apart");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn failing_circuit_gives_its_place_to_a_new_key_after_ten_unused_minutes() {
    let rig = by_host(1);
    refusal(&rig, "old", "500").await;
    advance(599 * SECOND).await;
    assert!(rig.breaker.circuit("new").is_none());
    advance(2 * SECOND).await;
    assert!(rig.breaker.circuit("new").is_some());
}

#[tokio::test(start_paused = true)]
async fn one_circuit_or_all_can_be_forced_and_reset() {
    let rig = by_host(20);
    rig.breaker.circuit("a").unwrap().force_open();
    advance(86_400 * SECOND).await;
    assert_eq!((refusal(&rig, "a", "200").await, refusal(&rig, "b", "200").await), (Some(Reason::CircuitOpen), None));
    rig.breaker.force_open();
    assert_eq!(refusal(&rig, "b", "200").await, Some(Reason::CircuitOpen));
    rig.breaker.reset();
    assert_eq!((refusal(&rig, "a", "200").await, rig.state()), (None, Closed));
    assert_eq!(reason(&rig.call(&[]).await), Some(Reason::MissingKey));
}
