//! The thread behind a signal.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::{SUBJECT, lacking};
use crate::base::atomic::Shared;
use crate::base::config::ConfigError;
use crate::pressure::{Pressure, Reading, Signal};

pub(super) trait Gauge: Send + 'static {
    /// The method of `Machine` that starts it.
    const NAME: &'static str;
    const SIGNAL: Signal;
    const INTERVAL: Duration;

    /// The level now, or what is wrong.
    fn sample(&mut self) -> Result<f64, String>;
}

/// Takes the first sample here, so that a missing signal is the caller's error.
pub(super) fn start<G: Gauge>(mut gauge: G) -> Result<Pressure, ConfigError> {
    let level = Arc::new(Shared::new(gauge.sample().map_err(|problem| lacking(G::NAME, &problem))?));
    let (keep_alive, dropped) = mpsc::channel::<Infallible>();
    let published = level.clone();
    let run = move || {
        let mut was_failing = false;
        while dropped.recv_timeout(G::INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let sample = gauge.sample();
            match (&sample, was_failing) {
                (Err(problem), false) => {
                    tracing::warn!(target: "tower_weir::machine", signal = G::NAME, problem, "signal lost; it reads 0 for now")
                }
                (Ok(_), true) => tracing::info!(target: "tower_weir::machine", signal = G::NAME, "signal is back"),
                _ => {}
            }
            was_failing = sample.is_err();
            // Keeping a high last value would shed for ever.
            published.set(sample.unwrap_or(0.0));
        }
    };
    thread::Builder::new().name(format!("weir-{}", G::NAME)).spawn(run).map_err(|error| {
        SUBJECT.error(G::NAME, format_args!("cannot start its thread ({error}); raise the limit on threads"))
    })?;
    Ok(Pressure::new(move || {
        let _ = &keep_alive;
        Reading { level: level.get(), signal: G::SIGNAL }
    }))
}
