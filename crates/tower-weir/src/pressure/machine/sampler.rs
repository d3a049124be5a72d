//! The thread behind a signal.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::base::atomic::Shared;
use crate::base::config::{ConfigError, Subject};
use crate::pressure::{Pressure, Reading, Signal};

pub(super) const SUBJECT: Subject<'static> = Subject { kind: "pressure from", name: "machine" };

/// `name` is the method of `Machine`, and `gauge` gives the level now or what is wrong. The first sample is taken here,
/// so that a missing signal is the caller's error.
pub(super) fn start(
    name: &'static str,
    signal: Signal,
    interval: Duration,
    mut gauge: impl FnMut() -> Result<f64, String> + Send + 'static,
) -> Result<Pressure, ConfigError> {
    let level = Arc::new(Shared::new(gauge().map_err(|problem| lacking(name, &problem))?));
    let (keep_alive, dropped) = mpsc::channel::<Infallible>();
    let published = level.clone();
    let run = move || {
        let mut was_failing = false;
        while dropped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            let sample = gauge();
            match (&sample, was_failing) {
                (Err(problem), false) => {
                    tracing::warn!(target: "tower_weir::machine", signal = name, problem, "signal lost; it reads 0 for now")
                }
                (Ok(_), true) => tracing::info!(target: "tower_weir::machine", signal = name, "signal is back"),
                _ => {}
            }
            was_failing = sample.is_err();
            // Keeping a high last value would shed for ever.
            published.set(sample.unwrap_or(0.0));
        }
    };
    thread::Builder::new().name(format!("weir-{name}")).spawn(run).map_err(|error| {
        SUBJECT.error(name, format_args!("cannot start its thread ({error}); raise the limit on threads"))
    })?;
    Ok(Pressure::named(Some(name), move || {
        let _ = &keep_alive;
        Reading { level: level.get(), signal }
    }))
}

pub(super) fn lacking(signal: &'static str, problem: &str) -> ConfigError {
    let mend = "it needs Linux's /proc, so elsewhere use runtime_lag or Pressure::from_fn";
    SUBJECT.error(signal, format_args!("cannot be measured ({problem}); {mend}"))
}
