use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::oneshot::{self, Receiver};
use tokio::time::Instant;
use tower::{Layer, Service, service_fn};
use tower_weir::CircuitBreakerLayer;
use tower_weir::circuit_breaker::CircuitState;
use weir_tests::SECOND;

use crate::scenario::{Scenario, load, micros};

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

#[derive(PartialEq, Deserialize)]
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

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Closed,
    Open,
    HalfOpen,
}

/// Where our breaker first parts from a trace, and what it does there.
#[derive(Debug, PartialEq)]
enum Difference {
    Error(String),
    Admits { step: usize },
    Refuses { step: usize },
    State { step: usize, ours: CircuitState },
}

/// The settings that the two breakers read differently.
#[derive(Clone, Copy)]
struct Settings {
    minimum_calls: usize,
    open_for: Duration,
    probes: usize,
}

impl Config {
    fn as_written(&self) -> Settings {
        Settings {
            minimum_calls: self.minimum_calls,
            open_for: micros(self.wait_open_us),
            probes: self.half_open_calls,
        }
    }

    /// The settings that mean to our breaker what these mean to Resilience4j.
    fn translated(&self) -> Settings {
        let most_calls = if self.window == Window::Count { self.window_size as usize } else { usize::MAX };
        Settings {
            minimum_calls: self.minimum_calls.min(most_calls),
            open_for: micros(self.wait_open_us + 1),
            probes: self.half_open_calls.min(self.minimum_calls),
        }
    }
}

async fn replay(Scenario { config, steps, .. }: &Scenario<Config, Event>, settings: Settings) -> Option<Difference> {
    let builder = CircuitBreakerLayer::builder_for::<Receiver<Outcome>, Outcome>()
        .name("trace")
        .failure_if(|outcome| *outcome == Outcome::Failure)
        .minimum_calls(settings.minimum_calls)
        .failure_rate(config.failure_rate_pct / 100.0)
        .slow_call_rate(config.slow_rate_pct / 100.0)
        .slow_call(micros(config.slow_call_us))
        .open_for(settings.open_for)
        .probes(settings.probes);
    let builder = match config.window {
        Window::Count => builder.count_window(config.window_size as usize),
        Window::Time => builder.time_window(SECOND * config.window_size),
    };
    let breaker = match builder.build() {
        Ok(breaker) => breaker,
        Err(error) => return Some(Difference::Error(error.to_string())),
    };
    let mut service = breaker.layer(service_fn(|outcome: Receiver<Outcome>| outcome));
    let (start, mut running) = (Instant::now(), HashMap::new());
    for (step, event) in steps.iter().enumerate() {
        event.arrive(start).await;
        let state = match event.action {
            Event::Acquire { id, permitted, state } => {
                let ((finish, outcome), admitted) = (oneshot::channel(), breaker.stats().admitted);
                running.insert(id, (finish, service.call(outcome)));
                match (permitted, breaker.stats().admitted > admitted) {
                    (false, true) => return Some(Difference::Admits { step }),
                    (true, false) => return Some(Difference::Refuses { step }),
                    _ => state,
                }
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
            (_, ours) => return Some(Difference::State { step, ours }),
        }
    }
    None
}

/// The first difference that we mean to have, and the name of its rule. It is read from the trace alone.
fn intended(scenario: &Scenario<Config, Event>, settings: Settings) -> Option<(&'static str, Difference)> {
    let (minimum, window) = (settings.minimum_calls, scenario.config.window_size as usize);
    if scenario.config.window == Window::Count && minimum > window {
        // Resilience4j silently lowers a minimum that can never be reached.
        let problem = format!("minimum_calls ({minimum}) is above the window of {window} calls");
        let error = format!("circuit breaker \"trace\": {problem}; lower it or widen the window");
        return Some(("minimum_capped", Difference::Error(error)));
    }
    let (mut before, mut entered_us, mut admitted, mut finished) = (State::Closed, 0, 0, 0);
    for (step, event) in scenario.steps.iter().enumerate() {
        let (Event::Acquire { state, .. } | Event::Finish { state, .. }) = event.action;
        match (before, &event.action) {
            // A caller who waits exactly as long as `Retry-After` said must be admitted.
            (State::Open, Event::Acquire { permitted: false, .. })
                if micros(event.t_us - entered_us) == settings.open_for =>
            {
                return Some(("open_wait_strict", Difference::Admits { step }));
            }
            // We judge all the probes together, and send no more than we will judge.
            (State::HalfOpen, Event::Finish { .. }) if state != before && finished + 1 < settings.probes => {
                return Some(("half_open_minimum", Difference::State { step, ours: CircuitState::HalfOpen }));
            }
            (State::HalfOpen, Event::Acquire { permitted: true, .. }) if admitted == settings.probes => {
                return Some(("half_open_minimum", Difference::Refuses { step }));
            }
            _ => {}
        }
        if state != before {
            (before, entered_us, admitted, finished) = (state, event.t_us, 0, 0);
        }
        match event.action {
            Event::Acquire { permitted, .. } => admitted += usize::from(permitted),
            Event::Finish { .. } => finished += 1,
        }
    }
    None
}

#[tokio::test(start_paused = true)]
async fn circuit_breaker_answers_as_resilience4j_does_except_by_three_rules() {
    let mut rules_met = BTreeSet::new();
    for scenario in load::<Config, Event>("breaker.jsonl") {
        let settings = scenario.config.as_written();
        let (rule, difference) = intended(&scenario, settings).unzip();
        assert_eq!(replay(&scenario, settings).await, difference, "{}, by the rule {rule:?}", scenario.name);
        rules_met.extend(rule);
    }
    assert_eq!(rules_met, ["half_open_minimum", "minimum_capped", "open_wait_strict"].into());
}

/// This checks the steps that come after a difference.
#[tokio::test(start_paused = true)]
async fn translated_settings_remove_the_differences_but_for_surplus_probes() {
    for scenario in load::<Config, Event>("breaker.jsonl") {
        let settings = scenario.config.translated();
        let difference = intended(&scenario, settings).map(|(_, difference)| difference);
        assert!(matches!(difference, None | Some(Difference::Refuses { .. })), "{}: {difference:?}", scenario.name);
        assert_eq!(replay(&scenario, settings).await, difference, "{}", scenario.name);
    }
}
