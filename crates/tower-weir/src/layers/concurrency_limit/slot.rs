//! One request's share of the pool, which returns by `Drop`.

use std::sync::Arc;

use super::adaptive::{Fate, Sample};
use super::holds::HoldId;
use super::pool::Pool;
use super::timing::PathId;
use crate::admission::{Permit, Stay};
use crate::base::clock::Moment;
use crate::keyed::KeyLocation;
use crate::request::priority::Priority;
use crate::request::protocol::{Blame, Caller, FAIR_TIME, Protocol, ReplyOutcome, Report};

enum Tenure {
    /// Only the key's count has been taken.
    Waiting,
    Running,
    Streaming(HoldId),
}

struct Stopwatch {
    started: Moment,
    path: PathId,
    in_flight: u32,
    call: Call,
    caller: Caller,
}

/// As wide as the field beside it. A `bool` leaves padding, which is then moved in pieces that stall the CPU.
#[derive(PartialEq)]
#[repr(u32)]
enum Call {
    Ordinary,
    Important,
    Answered,
}

#[allow(missing_debug_implementations, reason = "only sealed traits can name it")]
pub struct Slot {
    pool: Arc<Pool>,
    /// The key whose count this request is in.
    key: Option<KeyLocation>,
    tenure: Tenure,
    stopwatch: Option<Stopwatch>,
}

impl Slot {
    /// For a request that the pool has given a slot. It is timed if it has a path.
    #[inline]
    pub(super) fn running(pool: Arc<Pool>, key: Option<KeyLocation>, path: Option<PathId>) -> Self {
        Self { stopwatch: path.map(|path| Stopwatch::start(&pool, path)), pool, key, tenure: Tenure::Running }
    }

    pub(super) fn waiting(pool: Arc<Pool>, key: Option<KeyLocation>) -> Self {
        Self { pool, key, tenure: Tenure::Waiting, stopwatch: None }
    }

    /// Called once the pool has given a waiting request its slot.
    pub(super) fn start(mut self, path: Option<PathId>, priority: Priority) -> Self {
        let mut slot = Self::running(self.pool.clone(), self.key.take(), path);
        if let Some(stopwatch) = slot.stopwatch.as_mut().filter(|_| priority > Priority::NORMAL) {
            stopwatch.call = Call::Important;
        }
        slot
    }

    fn record_head(&mut self, outcome: ReplyOutcome, blame: Option<Blame>) {
        let Some(stopwatch) = &mut self.stopwatch else { return };
        let fate = match (outcome, blame.map(|blame| stopwatch.caller.review(blame))) {
            // Its time says nothing about the backend.
            (ReplyOutcome::Refused(_), _) | (_, Some(Blame::Quota | Blame::Request | Blame::Upload)) => {
                return self.stopwatch = None;
            }
            // A backend that is too busy has not failed, but a limit is there to send it less.
            (_, Some(Blame::Backend | Blame::Timeout | Blame::Deadline | Blame::Overload)) => Fate::Failed,
            (_, Some(Blame::Hurry)) => Fate::Cancelled,
            (_, None) => Fate::Succeeded,
        };
        stopwatch.record_fate(&self.pool, fate, self.pool.clock.now());
    }
}

impl Stopwatch {
    fn start(pool: &Pool, path: PathId) -> Self {
        let (started, in_flight) = (pool.clock.now(), pool.in_flight() as u32);
        Self { started, path, in_flight, call: Call::Ordinary, caller: Caller::default() }
    }

    /// Only the first fate counts.
    fn record_fate(&mut self, pool: &Pool, fate: Fate, now: Moment) {
        let call = std::mem::replace(&mut self.call, Call::Answered);
        if call == Call::Answered {
            return;
        }
        let latency = now - (self.started + self.caller.delay());
        if fate == Fate::Succeeded {
            pool.timing.record_success(self.path, latency, now);
        }
        if pool.is_adaptive() {
            let sample = Sample {
                fate,
                latency,
                in_flight: self.in_flight as usize,
                still_in_flight: pool.in_flight().saturating_sub(1),
                still_unanswered: pool.unanswered().saturating_sub(1),
                is_important: call == Call::Important,
                ended: now,
            };
            pool.adapt(now, |controller| controller.observe(sample));
        }
    }
}

impl<P: Protocol> Permit<P> for Slot {
    #[inline]
    fn meet(&mut self, head: &P::Head<'_>) {
        if let Some((stopwatch, head)) = self.stopwatch.as_mut().zip(P::as_http(head)) {
            stopwatch.caller = Caller::of(&head, FAIR_TIME);
        }
    }

    #[inline]
    fn listens(&self) -> bool {
        self.stopwatch.is_some() || self.pool.hold_for.get().is_some()
    }

    #[inline]
    fn hear(&mut self, report: &Report<'_, P>) -> Stay {
        if !matches!(self.tenure, Tenure::Running) {
            return Stay::No;
        }
        if self.stopwatch.is_some() {
            self.record_head(report.outcome, report.blame);
        }
        let Some(max) = self.pool.hold_for.get() else { return Stay::No };
        self.tenure = Tenure::Streaming(self.pool.hold(max, self.key));
        Stay::ForBody
    }
}

impl Drop for Slot {
    #[inline]
    fn drop(&mut self) {
        match self {
            Self { key: None, stopwatch: None, tenure: Tenure::Running, pool } => pool.give_back(),
            _ => self.give_back_all(),
        }
    }
}

impl Slot {
    #[inline(never)]
    fn give_back_all(&mut self) {
        let pool = &*self.pool;
        if let Some(stopwatch) = &mut self.stopwatch {
            let now = pool.clock.now();
            stopwatch.record_fate(pool, Fate::Cancelled, now);
            pool.timing.record_hold(now - stopwatch.started);
        }
        if matches!(self.tenure, Tenure::Streaming(hold) if !pool.end_hold(hold)) {
            // The pool has reclaimed the slot and the key's count already.
            return;
        }
        if let Some(key) = self.key {
            pool.per_key.leave(key);
        }
        if !matches!(self.tenure, Tenure::Waiting) {
            pool.give_back();
        }
    }
}
