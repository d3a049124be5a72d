//! Runs a user's algorithm, which may panic, block or call back into the layer.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::algorithm::{Algorithm, Range, Sample};
use crate::base::atomic::Shared;
use crate::base::sync::Mutex;

const MAX_BACKLOG: usize = 1024;

pub(crate) struct Custom {
    /// Nobody waits for this lock: whoever finds it taken leaves the sample in `backlog`.
    algorithm: Mutex<Option<Box<dyn Algorithm>>>,
    backlog: Mutex<Vec<Sample>>,
    range: Range,
    pub(super) limit: Shared<f64>,
}

impl Custom {
    pub(super) fn new(algorithm: Box<dyn Algorithm>, limit: f64, range: Range) -> Self {
        Self { algorithm: Mutex::new(Some(algorithm)), backlog: Mutex::default(), range, limit: Shared::new(limit) }
    }

    /// The caller must hold no lock.
    pub(crate) fn observe(&self, sample: Sample) {
        let Some(mut algorithm) = self.algorithm.try_lock() else {
            let mut backlog = self.backlog.lock();
            if backlog.len() < MAX_BACKLOG {
                backlog.push(sample);
            }
            return;
        };
        // Taken only once, so that no request is kept working for the others without end.
        let backlog = std::mem::take(&mut *self.backlog.lock());
        for sample in backlog.iter().chain([&sample]) {
            let update = AssertUnwindSafe(|| Some(algorithm.as_mut()?.update(self.limit.get(), sample)));
            if let Some(limit) = catch_unwind(update).ok().flatten().filter(|limit| !limit.is_nan()) {
                self.limit.set(self.range.clamp(limit));
            }
        }
    }
}

/// The last owner can be a request that has yet to return its slot.
impl Drop for Custom {
    fn drop(&mut self) {
        let algorithm = self.algorithm.lock().take();
        _ = catch_unwind(AssertUnwindSafe(|| drop(algorithm)));
    }
}
