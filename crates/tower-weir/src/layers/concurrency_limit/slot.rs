//! One request's share of the pool, which must go back through `release`.

use std::sync::Arc;

use http::Extensions;

use super::adaptive::{Outcome, Sample};
use super::custody::Custody;
use super::fleet::HeldLease;
use super::pool::{HoldId, Pool};
use super::timing::PathId;
use super::upgrade;
use crate::admission::Stay;
use crate::base::clock::{Moment, Nanos, Now};
use crate::keyed::KeyLocation;
use crate::request::chain::Context;
use crate::request::priority::Priority;
use crate::request::protocol::{Blame, Caller, FAIR_TIME, Head, ReplyOutcome};

/// A proxy takes next to no time of its own, and noise in that must not move its limit.
const LEAST_OWN_LATENCY: Nanos = Nanos::from_millis(5);

struct Stopwatch {
    started: Moment,
    path: PathId,
    in_flight: u32,
    call: Call,
    caller: Caller,
    /// The request's context in a chain.
    context: Option<Context>,
}

/// As wide as the field beside it. A `bool` leaves padding, which is then moved in pieces that stall the CPU.
#[derive(PartialEq)]
#[repr(u32)]
enum Call {
    Ordinary,
    Important,
    Answered,
}

/// A request that is in its key's count, and has no slot yet. It leaves the count when dropped.
pub(super) struct Applicant {
    pub(super) pool: Arc<Pool>,
    pub(super) key: Option<KeyLocation>,
}

impl Applicant {
    /// Called once the pool has given it a slot.
    pub(super) fn start(mut self, path: Option<PathId>, priority: Priority) -> Slot {
        let mut slot = Slot::new(&self.pool, self.key.take(), path, &Now::default());
        if let Some(stopwatch) = slot.stopwatch.as_mut().filter(|_| priority > Priority::NORMAL) {
            stopwatch.call = Call::Important;
        }
        slot
    }

    /// As `start`, for a request that has a lease.
    pub(super) fn start_with(self, lease: HeldLease, path: Option<PathId>) -> Slot {
        let custody = Some(Custody::new(self.pool.clone(), self.key, Some(lease)));
        Slot { custody, ..self.start(path, Priority::NORMAL) }
    }
}

impl Drop for Applicant {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.pool.per_key.leave(key);
        }
    }
}

pub struct Slot {
    /// The key whose count this request is in.
    key: Option<KeyLocation>,
    /// Once it is held for a body.
    hold: Option<HoldId>,
    stopwatch: Option<Stopwatch>,
    /// If there is one, it gives the slot back.
    custody: Option<Arc<Custody>>,
}

impl Slot {
    /// For a request that the pool has given a slot. It is timed if it has a path.
    #[inline(always)]
    pub(super) fn new(pool: &Pool, key: Option<KeyLocation>, path: Option<PathId>, now: &Now) -> Self {
        Self { key, hold: None, custody: None, stopwatch: path.map(|path| Stopwatch::start(pool, path, now)) }
    }

    #[inline(always)]
    pub(super) fn begin(&mut self, head: Option<Head<'_>>) {
        if let Some((stopwatch, head)) = self.stopwatch.as_mut().zip(head) {
            stopwatch.caller = Caller::of(&head, FAIR_TIME);
            stopwatch.context = head.extensions().get().cloned();
            // Calls that were made before the slot began are no part of its latency.
            stopwatch.context.iter().for_each(|context| context.notes().downstream.total = Nanos::ZERO);
        }
    }

    /// Lets the handler take the slot along, if the request asks for an upgrade.
    #[inline(never)]
    pub(super) fn allow_upgrade(&mut self, pool: &Arc<Pool>, head: Option<Head<'_>>) {
        if head.is_some_and(|head| upgrade::is_asked_for(&head)) {
            let custody = self.custody.get_or_insert_with(|| Custody::new(pool.clone(), self.key, None));
            if let Some(custody) = Arc::get_mut(custody) {
                custody.is_offered = true;
            }
        }
    }

    #[inline(always)]
    pub(super) fn label(&self, request: &mut Extensions) {
        if let Some(custody) = self.custody.as_ref().filter(|custody| custody.is_offered) {
            upgrade::offer(custody, request);
        }
    }

    #[inline]
    pub(super) fn listens(&self, pool: &Pool) -> bool {
        self.stopwatch.is_some() || self.custody.is_some() || pool.hold_for.get().is_some()
    }

    #[inline(never)]
    pub(super) fn hear(&mut self, pool: &Pool, reply: ReplyOutcome, now: &Now) -> Stay {
        if self.hold.is_some() {
            return Stay::No;
        }
        self.record_head(pool, reply, now);
        if let Some(taken) = self.custody.as_ref().filter(|custody| Arc::strong_count(custody) > 1) {
            // As a hold, an open socket does not look like a request that is slow to be answered.
            taken.hold(Nanos::CENTURY);
            return Stay::No;
        }
        self.hold = pool.hold_for.get().map(|max| match &self.custody {
            Some(custody) => custody.hold(max),
            None => pool.hold(max, self.key),
        });
        if self.hold.is_some() { Stay::ForBody } else { Stay::No }
    }

    #[inline(always)]
    pub(super) fn release(&mut self, pool: &Pool, now: &Now) {
        match self {
            Self { key: None, hold: None, stopwatch: None, custody: None } => pool.give_back(),
            _ => self.release_as(pool, Outcome::Cancelled, now),
        }
    }

    /// `outcome` counts only if the slot has heard no reply.
    #[inline(never)]
    pub(super) fn release_as(&mut self, pool: &Pool, outcome: Outcome, now: &Now) {
        if let Some(stopwatch) = &mut self.stopwatch {
            let now = pool.clock.read(now);
            stopwatch.record(pool, outcome, now);
            pool.timing.record_hold(now - stopwatch.started);
        }
        if self.custody.take().is_none() {
            pool.vacate(self.key, self.hold);
        }
    }

    fn record_head(&mut self, pool: &Pool, reply: ReplyOutcome, now: &Now) {
        let Some(stopwatch) = &mut self.stopwatch else { return };
        let outcome = match stopwatch.caller.review(reply) {
            // Its time says nothing about the backend.
            ReplyOutcome::Refused(_) | ReplyOutcome::Failure(Blame::Quota | Blame::Request | Blame::Upload) => {
                return self.stopwatch = None;
            }
            ReplyOutcome::Failure(Blame::Hurry) => Outcome::Cancelled,
            // A backend that is too busy has not failed, but a limit is there to send it less.
            ReplyOutcome::Failure(_) => Outcome::Failure,
            ReplyOutcome::Success | ReplyOutcome::StatusToCome => Outcome::Success,
        };
        stopwatch.record(pool, outcome, pool.clock.read(now));
    }
}

impl Stopwatch {
    fn start(pool: &Pool, path: PathId, now: &Now) -> Self {
        let (started, in_flight) = (pool.clock.read(now), pool.in_flight() as u32);
        Self { started, path, in_flight, call: Call::Ordinary, caller: Caller::default(), context: None }
    }

    /// Only the first outcome counts.
    fn record(&mut self, pool: &Pool, outcome: Outcome, now: Moment) {
        let call = std::mem::replace(&mut self.call, Call::Answered);
        if call == Call::Answered {
            return;
        }
        let latency = now - (self.started + self.caller.delay());
        if outcome == Outcome::Success {
            pool.timing.record_success(self.path, latency, now);
        }
        if pool.is_adaptive() {
            let notes = self.context.as_ref().map(Context::notes);
            let (downstream, is_demand_hidden) =
                notes.map(|it| (it.downstream.total, it.hides_demand)).unwrap_or_default();
            pool.observe(Sample {
                outcome,
                latency,
                own_latency: Nanos(latency.0.saturating_sub(downstream.0)).max(LEAST_OWN_LATENCY.min(latency)),
                in_flight: self.in_flight as usize,
                still_in_flight: pool.in_flight().saturating_sub(1),
                still_unanswered: pool.unanswered().saturating_sub(1),
                is_important: call == Call::Important,
                is_demand_hidden,
                ended: now,
            });
        }
    }
}
