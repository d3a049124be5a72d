//! The record of what operators have changed.

use std::collections::VecDeque;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Serialize;

const KEPT: usize = 50;

#[derive(Clone, Serialize)]
pub(crate) struct Change {
    number: u64,
    unix_seconds: f64,
    layer: String,
    control: &'static str,
    before: String,
    after: String,
}

/// The latest first.
#[derive(Default)]
pub(crate) struct Changes(Mutex<VecDeque<Change>>);

impl Changes {
    pub(crate) fn record(&self, layer: &str, control: &'static str, before: String, after: String) -> Change {
        // As `Debug`, which quotes and escapes, because a key is a stranger's text.
        tracing::info!(layer, control, ?before, ?after, "changed from the console");
        let mut recent = self.0.lock();
        let number = recent.front().map_or(1, |latest| latest.number + 1);
        let change = Change { number, unix_seconds: unix_seconds(), layer: layer.into(), control, before, after };
        recent.truncate(KEPT - 1);
        recent.push_front(change.clone());
        change
    }

    pub(crate) fn recent(&self) -> Vec<Change> {
        self.0.lock().iter().cloned().collect()
    }
}

pub(crate) fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
