//! The breaker's states and what moves it between them. No lock and no clock: `now` is an argument.

use super::window::{Sample, Span, Tally, Window};
use crate::base::clock::{Moment, Nanos};

/// The share of traffic that a gradual return starts with.
const FIRST_SHARE: f64 = 0.1;
/// How long an unused circuit that has seen trouble keeps its place in a full table, at least.
const MEMORY: Nanos = Nanos::from_secs(600);

/// The state of a circuit, which decides whether calls pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CircuitState {
    /// Calls pass, and their results are counted.
    Closed,
    /// Calls are refused. The first call after the open time has ended makes the circuit half-open.
    Open,
    /// A few probes pass, and their results decide whether the circuit closes or opens again.
    HalfOpen,
    /// Calls are refused until the circuit is reset.
    ForcedOpen,
    /// Calls pass without their results being counted, until the circuit is reset.
    ForcedClosed,
}

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) span: Span,
    pub(super) minimum_calls: u64,
    pub(super) failure_rate: f64,
    pub(super) slow_call_rate: f64,
    pub(super) consecutive_failures: Option<u64>,
    pub(super) probes: u64,
    pub(super) open_for: Nanos,
    pub(super) max_open_for: Nanos,
    pub(super) jitter: f64,
    pub(super) ramp_up: Nanos,
}

impl Settings {
    /// The worse of the two rates, each over its threshold. The circuit trips at 1.
    fn trip_ratio(&self, tally: Tally, least_calls: u64) -> f64 {
        let calls = tally.calls.max(least_calls).max(1) as f64;
        (tally.failed as f64 / calls / self.failure_rate).max(tally.slow as f64 / calls / self.slow_call_rate)
    }

    /// How long probes may hang before their places go to others.
    fn probe_timeout(&self) -> Nanos {
        self.open_for.max(Nanos::SECOND)
    }
}

/// Which stretch of which state a call was admitted in. Its result counts only there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Pass {
    pub(super) epoch: usize,
    /// For a probe, the batch whose places it holds one of.
    pub(super) batch: Option<u32>,
}

#[derive(Default)]
struct Probing {
    results: Tally,
    running: u64,
    batch: u32,
    last_sent: Moment,
}

#[derive(Clone, Copy)]
struct Ramp {
    since: Moment,
    /// Each arrival earns the present share, and each admission costs 1.
    credit: f64,
}

enum Phase {
    Closed(Option<Ramp>),
    Open { until: Moment },
    HalfOpen(Probing),
    Forced(CircuitState),
}

pub(super) struct Machine {
    phase: Phase,
    pub(super) epoch: usize,
    window: Window,
    failures_in_a_row: u64,
    /// How often it has opened since it was last closed.
    openings: u32,
}

impl Machine {
    pub(super) fn new() -> Self {
        Self { phase: Phase::Closed(None), epoch: 0, window: Window::default(), failures_in_a_row: 0, openings: 0 }
    }

    pub(super) fn state(&self) -> CircuitState {
        match self.phase {
            Phase::Closed(_) => CircuitState::Closed,
            Phase::Open { .. } => CircuitState::Open,
            Phase::HalfOpen(_) => CircuitState::HalfOpen,
            Phase::Forced(state) => state,
        }
    }

    /// Whether every call passes and is judged, so that admission needs no lock.
    pub(super) fn is_plainly_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed(None))
    }

    pub(super) fn ignores_successes(&self, settings: &Settings) -> bool {
        self.is_plainly_closed() && self.window.is_spotless(settings.span)
    }

    /// The pressure, and the time from which it fades.
    pub(super) fn pressure(&self, settings: &Settings, now: Moment) -> (f64, Moment) {
        match self.phase {
            Phase::Closed(_) => (settings.trip_ratio(self.window.tally, settings.minimum_calls).min(1.0), now),
            Phase::Open { until } => (1.0, until),
            Phase::Forced(CircuitState::ForcedOpen) => (1.0, Moment::NEVER),
            Phase::HalfOpen(_) | Phase::Forced(_) => (0.0, now),
        }
    }

    /// From this time on the circuit may give its place to a new key, if it is not used again.
    pub(super) fn idle_at(&self, settings: &Settings, now: Moment) -> Moment {
        let memory = match settings.span {
            Span::Calls(_) => MEMORY,
            Span::Time(length) => MEMORY.max(length),
        };
        match self.phase {
            Phase::Closed(None) if self.window.tally.is_healthy() => now,
            Phase::Closed(_) | Phase::HalfOpen(_) => now + memory,
            Phase::Open { until } => until + memory,
            Phase::Forced(_) => Moment::NEVER,
        }
    }

    /// A pass, or the wait to suggest.
    pub(super) fn admit(&mut self, settings: &Settings, now: Moment) -> Result<Pass, Option<Nanos>> {
        if matches!(self.phase, Phase::Open { until } if now >= until) {
            self.enter(Phase::HalfOpen(Probing::default()));
        }
        let batch = match &mut self.phase {
            Phase::Open { until } => return Err(Some(*until - now)),
            Phase::Forced(CircuitState::ForcedOpen) => return Err(Some(settings.open_for)),
            Phase::Forced(_) | Phase::Closed(None) => None,
            Phase::Closed(ramp) => {
                ramp.take_if(|ramp| now - ramp.since >= settings.ramp_up);
                if let Some(Ramp { since, credit }) = ramp {
                    *credit += FIRST_SHARE + (1.0 - FIRST_SHARE) * (now - *since).over(settings.ramp_up);
                    if *credit < 1.0 {
                        return Err(None);
                    }
                    *credit -= 1.0;
                }
                None
            }
            Phase::HalfOpen(probing) => {
                if probing.results.calls + probing.running >= settings.probes {
                    if now < probing.last_sent + settings.probe_timeout() {
                        return Err(None);
                    }
                    (probing.running, probing.batch) = (0, probing.batch.wrapping_add(1));
                }
                (probing.running, probing.last_sent) = (probing.running + 1, now);
                Some(probing.batch)
            }
        };
        Ok(Pass { epoch: self.epoch, batch })
    }

    /// Takes a call's result. Without a sample it says nothing of the backend, and only frees a probe's place.
    pub(super) fn finish(&mut self, settings: &Settings, pass: Pass, sample: Option<Sample>, now: Moment) {
        if pass.epoch != self.epoch {
            return;
        }
        if let Phase::HalfOpen(probing) = &mut self.phase {
            probing.running -= u64::from(pass.batch == Some(probing.batch));
        }
        let Some(sample) = sample else { return };
        self.failures_in_a_row = if sample.failed { self.failures_in_a_row + 1 } else { 0 };
        let is_run_too_long = settings.consecutive_failures.is_some_and(|most| self.failures_in_a_row >= most);
        let (tally, needed) = match &mut self.phase {
            Phase::Closed(_) => {
                self.window.record(settings.span, sample, now);
                (self.window.tally, settings.minimum_calls)
            }
            Phase::HalfOpen(probing) => {
                probing.results.add(sample.into());
                (probing.results, settings.probes)
            }
            Phase::Open { .. } | Phase::Forced(_) => return,
        };
        if is_run_too_long || (tally.calls >= needed && settings.trip_ratio(tally, 0) >= 1.0) {
            self.open(settings, now);
        } else if tally.calls >= needed && matches!(self.phase, Phase::HalfOpen(_)) {
            self.close((settings.ramp_up > Nanos::ZERO).then_some(Ramp { since: now, credit: 1.0 - FIRST_SHARE }));
        }
    }

    fn open(&mut self, settings: &Settings, now: Moment) {
        let grown = settings.open_for.times(2u64.saturating_pow(self.openings));
        let length = grown.min(settings.max_open_for.max(settings.open_for));
        self.openings = self.openings.saturating_add(1);
        self.enter(Phase::Open { until: now + length + length.scaled(settings.jitter * fastrand::f64()) });
    }

    fn close(&mut self, ramp: Option<Ramp>) {
        self.openings = 0;
        self.enter(Phase::Closed(ramp));
    }

    pub(super) fn reset(&mut self) {
        self.close(None);
    }

    pub(super) fn force(&mut self, state: CircuitState) {
        self.enter(Phase::Forced(state));
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.epoch = self.epoch.wrapping_add(1) & (usize::MAX >> 2);
        self.failures_in_a_row = 0;
        self.window.clear();
    }
}
