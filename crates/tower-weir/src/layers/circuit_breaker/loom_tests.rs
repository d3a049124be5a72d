//! The summary word, by which a healthy circuit is used without its lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::machine::Pass;
use super::window::Sample;
use super::{Circuit, CircuitBreakerBuilder, CircuitBreakerLayer, CircuitState};
use crate::Plain;
use crate::base::sync::model::Outcome::Running;
use crate::base::sync::model::{HOUR, Request, SECOND, advance, check, check_with_interruptions, count, crowd, race};

/// Opens when its last two calls have failed.
fn builder() -> CircuitBreakerBuilder<Plain<u8, ()>> {
    CircuitBreakerLayer::builder_for().count_window(2).failure_rate(1.0).probes(1).open_for(SECOND)
}

fn finish(circuit: &Circuit, pass: Pass, failed: bool) {
    circuit.finish(pass, Some(Sample { failed, slow: false }));
}

fn call(circuit: &Circuit, failed: bool) {
    if let Ok(pass) = circuit.admit() {
        finish(circuit, pass, failed);
    }
}

#[test]
fn of_three_callers_one_probes() {
    check_with_interruptions(1, || {
        let layer = builder().build().unwrap();
        (0..2).for_each(|_| call(&layer.state.main, true));
        advance(SECOND);
        assert_eq!(count(&crowd(3, move |request| Request::send(&layer, request)), Running), 1);
    });
}

#[test]
fn failures_that_race_open_the_circuit_once() {
    check(|| {
        let changes = Arc::new(AtomicUsize::new(0));
        let heard = changes.clone();
        let layer = builder().on_state_change(move |_| _ = heard.fetch_add(1, SeqCst)).build().unwrap();
        let circuit = layer.state.main.clone();
        crowd(3, move |_| call(&circuit, true));
        assert_eq!((layer.state(), changes.load(SeqCst)), (CircuitState::Open, 1));
        assert!(layer.state.main.admit().is_err());
    });
}

#[test]
fn a_call_admitted_as_the_circuit_opens_is_not_taken_for_its_probe() {
    check(|| {
        let circuit = builder().build().unwrap().state.main.clone();
        call(&circuit, true);
        let opener = circuit.clone();
        let ((), late) = race(move || call(&opener, true), || circuit.admit());
        advance(SECOND);
        assert!(circuit.admit().is_ok());
        late.into_iter().for_each(|pass| finish(&circuit, pass, false));
        assert_eq!(circuit.state(), CircuitState::HalfOpen);
    });
}

#[test]
fn a_success_is_skipped_only_where_it_could_have_come_before_the_failure() {
    check(|| {
        let circuit = builder().build().unwrap().state.main.clone();
        (0..2).for_each(|_| call(&circuit, false));
        let other = circuit.clone();
        race(
            move || call(&other, false),
            || {
                call(&circuit, true);
                call(&circuit, false);
            },
        );
        // The last call succeeded, in any order, so one failure more is not two in a row.
        call(&circuit, true);
        assert_eq!(circuit.state(), CircuitState::Closed);
    });
}

#[test]
fn widening_the_window_as_the_circuit_opens_does_not_reopen_the_way_around_the_lock() {
    check(|| {
        let layer = builder().build().unwrap();
        let circuit = layer.state.main.clone();
        race(move || circuit.force_open(), || builder().count_window(3).rebuild(&layer).unwrap());
        assert!(layer.state.main.admit().is_err());
    });
}

#[test]
fn a_sweep_does_not_drop_a_circuit_that_a_call_is_taking() {
    check_with_interruptions(1, || {
        let layer = builder().key_fn(|key| Some(u64::from(*key))).max_keys(1).build().unwrap();
        drop(layer.circuit(0_u64));
        advance(HOUR);
        let other = layer.clone();
        let (newcomer, regular) = race(move || other.circuit(1_u64), || layer.circuit(0_u64));
        assert_ne!(newcomer.is_some(), regular.is_some());
    });
}
