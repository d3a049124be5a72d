//! The gauges of what a backlog's store holds.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use metrics::Unit;

use crate::store::Usage;

const GAUGES: [(&str, &str); 2] = [
    ("weir_backlog_depth", "Jobs that wait for replay."),
    ("weir_backlog_dead_letters", "Jobs that were given up, and are kept."),
];

/// Every running backlog, so that those which share a name add up.
static PARTS: Mutex<Vec<Arc<Part>>> = Mutex::new(Vec::new());

struct Part {
    name: String,
    counts: [AtomicU64; 2],
}

/// Replay starts at `build`, perhaps before there is a recorder. So this keeps no handle, and sets the whole sum anew.
pub(crate) struct Depth(Arc<Part>);

impl Depth {
    pub(crate) fn new(name: &str) -> Self {
        let part = Arc::new(Part { name: name.to_owned(), counts: Default::default() });
        PARTS.lock().unwrap_or_else(PoisonError::into_inner).push(part.clone());
        Self(part)
    }

    pub(crate) fn show(&self, usage: Usage) {
        let gauges = GAUGES.map(|(name, description)| {
            metrics::describe_gauge!(name, Unit::Count, description);
            metrics::gauge!(name, "backlog" => self.0.name.clone())
        });
        let parts = PARTS.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, (gauge, count)) in gauges.iter().zip([usage.waiting, usage.dead]).enumerate() {
            self.0.counts[index].store(count, Relaxed);
            let namesakes = parts.iter().filter(|part| part.name == self.0.name);
            gauge.set(namesakes.map(|part| part.counts[index].load(Relaxed) as f64).sum::<f64>());
        }
    }
}

impl Drop for Depth {
    fn drop(&mut self) {
        self.show(Usage::default());
        PARTS.lock().unwrap_or_else(PoisonError::into_inner).retain(|part| !Arc::ptr_eq(part, &self.0));
    }
}
