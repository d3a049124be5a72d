//! Everything that happened in one run, in order.

use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use tower_weir::Reason;
use tower_weir::circuit_breaker::StateChange;

use crate::caller::Script;
use crate::settings::Settings;

/// Level 0 is the outermost layer, and the level after the last layer is the backend.
#[derive(Debug)]
pub(crate) enum Event {
    Request {
        id: usize,
        level: usize,
        step: Step,
    },
    Set {
        level: usize,
        settings: Box<Settings>,
    },
    Circuit {
        level: usize,
        change: StateChange,
    },
    Jumped(Duration),
    /// What a hook, a caller or the backend saw, in words.
    Seen(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    Arrived,
    Answered(Answer),
    /// The future was dropped, or panicked.
    Abandoned,
    BodyEnded,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Answer {
    Reply { to: usize },
    Error,
    Refusal { by: usize, reason: Reason },
    Substitute,
}

/// When something happened. Many things happen in one instant of paused time, so `order` tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct When {
    pub(crate) order: usize,
    pub(crate) time: Duration,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) requests: Vec<Script>,
    pub(crate) events: Vec<(When, Event)>,
}

impl History {
    pub(crate) fn refusals(&self) -> impl Iterator<Item = Reason> {
        self.events.iter().filter_map(|(_, event)| match event {
            Event::Request { step: Step::Answered(Answer::Refusal { reason, .. }), .. } => Some(*reason),
            _ => None,
        })
    }

    pub(crate) fn tail(&self, lines: usize) -> String {
        let mut text = String::new();
        for (When { order, time }, event) in &self.events[self.events.len().saturating_sub(lines)..] {
            write!(text, "\n{order:>5} {time:>12.3?} {event:?}").unwrap();
            if let Event::Request { id, level: 0, step: Step::Arrived } = event {
                write!(text, " {:?}", self.requests[*id]).unwrap();
            }
        }
        text
    }
}

#[derive(Clone)]
pub(crate) struct Recorder {
    started: Instant,
    history: Arc<Mutex<History>>,
}

impl Recorder {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), history: Arc::default() }
    }

    /// An oracle that fails holds the lock, and its history is the one most worth reading.
    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn note(&self, event: Event) {
        let events = &mut self.history().events;
        events.push((When { order: events.len(), time: self.started.elapsed() }, event));
    }

    pub(crate) fn take(&self) -> History {
        std::mem::take(&mut self.history())
    }
}
