//! One request's share of the pool, which returns by `Drop`.

use std::sync::Arc;

use super::holds::HoldId;
use super::pool::Pool;
use super::timing::PathId;
use crate::admission::{Permit, Stay};
use crate::clock::Moment;
use crate::protocol::{Ending, Protocol, Report};
use crate::store::Place;

enum Tenure {
    /// Only the key's count has been taken.
    Waiting,
    Running,
    Streaming(HoldId),
}

struct Stopwatch {
    started: Moment,
    path: PathId,
}

#[allow(missing_debug_implementations, reason = "only sealed traits can name it")]
pub struct Slot {
    pool: Arc<Pool>,
    /// The key whose count this request is in.
    key: Option<Place>,
    tenure: Tenure,
    stopwatch: Option<Stopwatch>,
    /// Whether its time says anything about the backend.
    reached_backend: bool,
}

impl Slot {
    #[inline]
    pub(super) fn new(pool: Arc<Pool>, key: Option<Place>) -> Self {
        Self { pool, key, tenure: Tenure::Waiting, stopwatch: None, reached_backend: true }
    }

    /// Called once the pool has given this request a slot. It is timed if it has a path.
    #[inline]
    pub(super) fn start(mut self, path: Option<PathId>) -> Self {
        self.tenure = Tenure::Running;
        self.stopwatch = path.map(|path| Stopwatch { started: self.pool.clock.now(), path });
        self
    }

    fn record(&mut self, ending: Ending) {
        let Some(Stopwatch { started, path }) = self.stopwatch else { return };
        self.reached_backend = !matches!(ending, Ending::Refused(_));
        if matches!(ending, Ending::Success | Ending::StatusToCome) {
            let now = self.pool.clock.now();
            self.pool.timing.record_success(path, now - started, now);
        }
    }
}

impl<P: Protocol> Permit<P> for Slot {
    #[inline]
    fn hear(&mut self, report: &Report<'_, P>) -> Stay {
        if !matches!(self.tenure, Tenure::Running) {
            return Stay::No;
        }
        if self.stopwatch.is_some() {
            self.record(report.ending);
        }
        let Some(max) = self.pool.hold_for else { return Stay::No };
        self.tenure = Tenure::Streaming(self.pool.hold(max, self.key));
        Stay::ForBody
    }
}

impl Drop for Slot {
    #[inline]
    fn drop(&mut self) {
        let pool = &*self.pool;
        if let Some(stopwatch) = self.stopwatch.as_ref().filter(|_| self.reached_backend) {
            pool.timing.record_hold(pool.clock.now() - stopwatch.started);
        }
        if matches!(self.tenure, Tenure::Streaming(hold) if !pool.end_hold(hold)) {
            // The pool has reclaimed the slot and the key's count already.
            return;
        }
        if let Some((per_key, key)) = pool.per_key.as_ref().zip(self.key) {
            per_key.leave(key);
        }
        if !matches!(self.tenure, Tenure::Waiting) {
            pool.give_back();
        }
    }
}
