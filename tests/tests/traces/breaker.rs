use std::collections::HashMap;
use std::io::Write;

use serde::Deserialize;
use tokio::sync::oneshot::{self, Receiver};
use tokio::time::Instant;
use tower::{Layer, Service, service_fn};
use tower_weir::CircuitBreakerLayer;
use tower_weir::circuit_breaker::CircuitState;
use weir_tests::SECOND;

use crate::scenario::{Scenario, load, micros};

const DIFFERENT_ON_PURPOSE: [&str; 3] = ["minimum_capped", "open_wait_strict", "half_open_minimum"];

#[derive(Deserialize)]
struct Config {
    window: Window,
    window_size: u32,
    minimum_calls: usize,
    failure_rate_pct: f64,
    slow_rate_pct: f64,
    slow_call_us: u64,
    wait_open_us: u64,
    half_open_calls: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Window {
    Count,
    Time,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Event {
    Acquire { id: u64, permitted: bool, state: State },
    Finish { id: u64, outcome: Outcome, state: State },
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Success,
    Failure,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Closed,
    Open,
    HalfOpen,
}

/// The error is the first difference.
async fn replay(Scenario { config, steps, .. }: &Scenario<Config, Event>) -> Result<(), String> {
    let builder = CircuitBreakerLayer::builder_for::<Receiver<Outcome>, Outcome>()
        .failure_if(|outcome| *outcome == Outcome::Failure)
        .minimum_calls(config.minimum_calls)
        .failure_rate(config.failure_rate_pct / 100.0)
        .slow_call_rate(config.slow_rate_pct / 100.0)
        .slow_call(micros(config.slow_call_us))
        .open_for(micros(config.wait_open_us))
        .probes(config.half_open_calls);
    let builder = match config.window {
        Window::Count => builder.count_window(config.window_size as usize),
        Window::Time => builder.time_window(SECOND * config.window_size),
    };
    let breaker = builder.build().map_err(|error| error.to_string())?;
    let mut service = breaker.layer(service_fn(|outcome: Receiver<Outcome>| outcome));
    let (start, mut running) = (Instant::now(), HashMap::new());
    for step in steps {
        step.arrive(start).await;
        let state = match step.action {
            Event::Acquire { id, permitted, state } => {
                let ((finish, outcome), admitted) = (oneshot::channel(), breaker.stats().admitted);
                running.insert(id, (finish, service.call(outcome)));
                if permitted != (breaker.stats().admitted > admitted) {
                    return Err(format!("{step:?}: ours decides otherwise"));
                }
                state
            }
            Event::Finish { id, outcome, state } => {
                let (finish, call) = running.remove(&id).expect("a call that began");
                finish.send(outcome).unwrap();
                call.await.unwrap();
                state
            }
        };
        match (state, breaker.state()) {
            (State::Closed, CircuitState::Closed)
            | (State::Open, CircuitState::Open)
            | (State::HalfOpen, CircuitState::HalfOpen) => {}
            (_, ours) => return Err(format!("{step:?}: ours is {ours:?}")),
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn circuit_breaker_answers_as_resilience4j_does() {
    for scenario in load::<Config, Event>("breaker.jsonl") {
        let Err(difference) = replay(&scenario).await else { continue };
        let name = &scenario.name;
        let rule = scenario.depends_on.iter().find(|rule| DIFFERENT_ON_PURPOSE.contains(&rule.as_str()));
        let rule = rule.unwrap_or_else(|| panic!("{name}: {difference}"));
        // The test harness would swallow `eprintln!`.
        writeln!(std::io::stderr(), "skipped breaker scenario {name}, for {rule}: {difference}").unwrap();
    }
}
