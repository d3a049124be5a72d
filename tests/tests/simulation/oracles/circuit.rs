//! An open circuit lets nothing through, and a half-open one only its probes.

use std::time::Duration;

use tower_weir::Key;
use tower_weir::circuit_breaker::CircuitState;

use super::visits::{Level, Visit};
use crate::history::{Event, When};
use crate::settings::{Breaker, Kind, Settings};

/// Probes that hang keep their places for at least this long.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);
/// After this long, the circuit of a key may have been forgotten.
const MEMORY: Duration = Duration::from_secs(600);

fn breaker(settings: &Settings) -> &Breaker {
    let Kind::Breaker(breaker) = &settings.kind else { unreachable!("a level keeps its kind") };
    breaker
}

/// The state of a request's circuit, and since when: before its arrival, or once that has made it half-open.
fn state_for(level: &Level<'_>, visit: &Visit, counts_arrival: bool) -> (When, CircuitState) {
    let arrived = visit.outside.began;
    let state_of = |key: Option<Key>| {
        level.history.events[..arrived.order + 2].iter().rev().find_map(|(when, event)| match event {
            Event::Circuit { level: index, change } if *index == level.index && change.key == key => (*when < arrived
                || (counts_arrival && change.to == CircuitState::HalfOpen))
                .then_some((*when, change.to)),
            _ => None,
        })
    };
    match state_of(None) {
        Some(forced @ (_, CircuitState::ForcedOpen | CircuitState::ForcedClosed)) => forced,
        _ => state_of(level.key_of(visit).map(Key::from))
            .filter(|(since, _)| level.key_of(visit).is_none() || arrived.time < since.time + MEMORY)
            .unwrap_or((arrived, CircuitState::Closed)),
    }
}

pub(crate) fn check(level: &Level<'_>) {
    let mut probes: Vec<(When, &Visit)> = Vec::new();
    // Adding or removing the key moves calls between circuits, which the history does not show.
    let is_keyed = |settings: &Settings| settings.max_keys.is_some();
    let rekeyed = level.settings.iter().find(|(_, settings)| is_keyed(settings) != is_keyed(level.settings[0].1));
    for (visit, _) in level.admitted().filter(|(visit, _)| rekeyed.is_none_or(|(when, _)| visit.outside.began < *when))
    {
        let (index, arrived) = (level.index, visit.outside.began);
        match state_for(level, visit, false) {
            (since, CircuitState::ForcedOpen) => panic!("level {index} was forced open at {since:?}: {visit:#?}"),
            (since, CircuitState::Open) => {
                let until = since.time + breaker(level.settings_at(since)).open_for;
                assert!(arrived.time >= until, "level {index} was open until {until:?}: {visit:#?}");
            }
            _ => {}
        }
        if let (since, CircuitState::HalfOpen) = state_for(level, visit, true) {
            let still_runs = |probe: &Visit| {
                probe.inside.is_some_and(|inside| inside.ended > arrived)
                    && arrived.time < probe.outside.began.time + PROBE_PATIENCE
            };
            let running = probes.iter().filter(|(round, probe)| *round == since && still_runs(probe)).count();
            let most = level.settings_between(since, arrived).map(|settings| breaker(settings).probes).max();
            assert!(Some(running) < most, "level {index} had {running} probes out already: {visit:#?}");
            probes.push((since, visit));
        }
    }
}
