//! The slots. Taking and returning one is a single atomic step while nobody waits.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::task::Waker;

use super::adaptive::{Controller, Sample, Tuning, is_crowded};
use super::per_key::PerKey;
use super::timing::Timing;
use crate::base::atomic::Shared;
use crate::base::clock::{Clock, Moment, Nanos};
use crate::base::sync::{AtomicUsize, Mutex};
use crate::keyed::KeyLocation;
use crate::pressure::{Reading, Signal};
use crate::queue::{Arrival, Bounds, Owner, Ticket, WaitQueue};
use crate::request::rejection::Reason;
use crate::stats::{Gauges, Level};

/// Set in `state` while anyone waits. It bars the lock-free way in, and sends whoever returns a slot to the queue.
/// Sharing a word with the count means that a return either sees the flag, or is seen by whoever sets it.
const QUEUED: usize = 1 << (usize::BITS - 1);

pub(super) enum Limit {
    Fixed(usize),
    Adaptive(Tuning),
}

pub(super) struct Settings {
    pub(super) limit: Limit,
    pub(super) bounds: Bounds,
    pub(super) limit_per_key: Option<usize>,
    /// `None` without keys.
    pub(super) max_keys: Option<usize>,
    pub(super) hold_for: Option<Nanos>,
}

/// When a hold ends, and a serial number.
pub(super) type HoldId = (Moment, NonZeroU32);

struct Locked {
    queue: WaitQueue,
    bounds: Bounds,
    /// The slots that are held while a body streams, each with its key. A stalled body is never polled, so the pool
    /// must end them itself.
    holds: BTreeMap<HoldId, Option<KeyLocation>>,
    last_hold: NonZeroU32,
}

impl Locked {
    fn next_hold_end(&self) -> Moment {
        self.holds.first_key_value().map_or(Moment::NEVER, |((ends, _), _)| *ends)
    }
}

/// What every request writes, away from what it only reads.
#[derive(Default)]
#[repr(align(64))]
struct Counts {
    state: AtomicUsize,
    requests: Shared<usize>,
}

pub(super) struct Pool {
    pub(super) clock: Clock,
    pub(super) per_key: PerKey,
    pub(super) hold_for: Shared<Option<Nanos>>,
    pub(super) timing: Timing,
    gauges: Gauges,
    counts: Counts,
    limit: Shared<usize>,
    locked: Mutex<Locked>,
    /// The limit is written only under this lock.
    controller: Mutex<Option<Controller>>,
    // Copies of what is under the lock, for readers that must not take it.
    is_adaptive: Shared<bool>,
    capacity: Shared<usize>,
    waiting: Shared<usize>,
    streaming: Shared<usize>,
    fill: Shared<f64>,
    next_hold_end: Shared<Moment>,
}

impl Pool {
    pub(super) fn new(settings: Settings, clock: Clock, gauges: Gauges) -> Self {
        let bounds = settings.bounds;
        let pool = Self {
            clock,
            per_key: PerKey::new(settings.max_keys),
            hold_for: Shared::new(None),
            timing: Timing::default(),
            gauges,
            counts: Counts::default(),
            limit: Shared::default(),
            locked: Mutex::new(Locked {
                queue: WaitQueue::default(),
                bounds,
                holds: BTreeMap::new(),
                last_hold: NonZeroU32::MIN,
            }),
            controller: Mutex::new(None),
            is_adaptive: Shared::default(),
            capacity: Shared::new(bounds.capacity),
            waiting: Shared::default(),
            streaming: Shared::default(),
            fill: Shared::default(),
            next_hold_end: Shared::new(Moment::NEVER),
        };
        pool.configure(settings);
        pool
    }

    /// Slots, holds and waiters stay as they are, and an adaptive limit keeps what it has learned.
    pub(super) fn configure(&self, settings: Settings) {
        self.per_key.limit.set(settings.limit_per_key.unwrap_or(usize::MAX));
        self.per_key.table.set_max_keys(settings.max_keys);
        self.hold_for.set(settings.hold_for);
        self.change_limit(settings.limit, true);
        self.with_queue(self.clock.now(), |locked| locked.bounds = settings.bounds);
    }

    /// Takes a slot if one is free and nobody waits for it.
    #[inline]
    pub(super) fn try_take(&self) -> bool {
        self.try_take_below(self.limit.get())
    }

    /// As `try_take`, unless the request is one that must be timed.
    #[inline(always)]
    pub(super) fn try_take_untimed(&self) -> bool {
        self.reclaim_overdue_holds();
        let number = self.has_queue().then(|| self.counts.requests.get());
        let is_taken = !self.is_adaptive() && !number.is_some_and(Timing::is_sampled) && self.try_take();
        if let Some(number) = number.filter(|_| is_taken) {
            self.counts.requests.set(number.wrapping_add(1));
        }
        is_taken
    }

    /// Takes a slot also for a request that would have been queued.
    pub(super) fn try_take_in_shadow(&self) -> bool {
        self.limit() > 0 && self.try_take_below(self.limit().saturating_add(self.capacity.get()))
    }

    #[inline]
    fn try_take_below(&self, limit: usize) -> bool {
        let limit = limit.min(QUEUED - 1);
        let is_taken =
            self.counts.state.try_update(AcqRel, Relaxed, |state| (state < limit).then(|| state + 1)).is_ok();
        self.gauges.add(Level::InFlight, is_taken.into());
        is_taken
    }

    #[inline]
    pub(super) fn give_back(&self) {
        self.gauges.add(Level::InFlight, -1);
        if self.counts.state.fetch_sub(1, AcqRel) & QUEUED != 0 {
            self.with_queue(self.clock.now(), |_| {});
        }
    }

    /// Whether to time the next request: an adaptive limit needs every one, and a queue a sample.
    #[inline]
    pub(super) fn wants_timing(&self) -> bool {
        let next_number = || {
            // Threads may share a number, which does no harm.
            let number = self.counts.requests.get();
            self.counts.requests.set(number.wrapping_add(1));
            number
        };
        self.is_adaptive() || (self.has_queue() && Timing::is_sampled(next_number()))
    }

    #[inline]
    pub(super) fn has_queue(&self) -> bool {
        self.capacity.get() > 0 && self.limit() > 0
    }

    /// Queues a request. `None` means that it got a slot after all.
    pub(super) fn join(&self, arrival: Arrival, now: Moment) -> Result<Option<Ticket>, Reason> {
        self.with_queue(now, |Locked { queue, bounds, .. }| match self.try_take() {
            true => Ok(None),
            false => queue.join(arrival, *bounds, now).map(Some),
        })
    }

    pub(super) fn hold(&self, max: Nanos, key: Option<KeyLocation>) -> HoldId {
        let now = self.clock.now();
        self.with_queue(now, |Locked { holds, last_hold, .. }| {
            *last_hold = last_hold.checked_add(1).unwrap_or(NonZeroU32::MIN);
            holds.insert((now + max, *last_hold), key);
            (now + max, *last_hold)
        })
    }

    /// Gives back a slot and its place in its key's count, unless its hold ran out and they were reclaimed.
    #[inline]
    pub(super) fn vacate(&self, key: Option<KeyLocation>, hold: Option<HoldId>) {
        if hold.is_none_or(|hold| self.end_hold(hold)) {
            key.inspect(|&key| self.per_key.leave(key));
            self.give_back();
        }
    }

    /// Whether the slot is still the caller's to give back.
    fn end_hold(&self, hold: HoldId) -> bool {
        let holds = &mut self.locked.lock().holds;
        let was_held = holds.remove(&hold).is_some();
        self.streaming.set(holds.len());
        was_held
    }

    #[inline]
    pub(super) fn reclaim_overdue_holds(&self) {
        let next_end = self.next_hold_end.get();
        if next_end != Moment::NEVER {
            let now = self.clock.now();
            if now >= next_end {
                self.with_queue(now, |_| {});
            }
        }
    }

    /// Runs `visit` under the lock, and hands free slots to waiters before and after.
    #[inline(never)]
    fn with_queue<T>(&self, now: Moment, visit: impl FnOnce(&mut Locked) -> T) -> T {
        let mut locked = self.locked.lock();
        let reclaimed: Vec<_> = locked.holds.extract_if(..=(now, NonZeroU32::MAX), |_, _| true).collect();
        self.hand_out(&mut locked.queue, reclaimed.len(), now);
        let result = visit(&mut locked);
        self.hand_out(&mut locked.queue, 0, now);
        self.publish(&locked);
        let wakers = locked.queue.take_wakers(self.next_hold_end.get());
        drop(locked);
        reclaimed.into_iter().filter_map(|(_, key)| key).for_each(|key| self.per_key.leave(key));
        wakers.into_iter().for_each(Waker::wake);
        result
    }

    fn hand_out(&self, queue: &mut WaitQueue, reclaimed: usize, now: Moment) {
        let state = &self.counts.state;
        let returned = reclaimed + queue.take_returned(now);
        if returned > 0 {
            self.gauges.add(Level::InFlight, -(returned as i64));
            state.fetch_sub(returned, AcqRel);
        }
        if queue.waiting() > 0 {
            state.fetch_or(QUEUED, AcqRel);
        }
        // With the flag set, the count can only fall behind our back.
        while queue.waiting() > 0 && self.in_flight() < self.limit() {
            if queue.offer(now, now) {
                self.take_for_waiters(1);
            }
        }
        if queue.waiting() == 0 && state.load(Relaxed) & QUEUED != 0 {
            state.fetch_and(!QUEUED, AcqRel);
        }
    }

    /// Takes slots for waiters, whatever the limit.
    fn take_for_waiters(&self, slots: usize) {
        self.counts.state.fetch_add(slots, AcqRel);
        self.gauges.add(Level::InFlight, slots as i64);
    }

    fn publish(&self, locked @ Locked { queue, bounds, holds, .. }: &Locked) {
        let is_keyed = self.per_key.table.is_keyed();
        let ahead = if is_keyed { queue.waiting_fairly() } else { queue.waiting() as f64 };
        let by_length = ahead / bounds.capacity.max(1) as f64;
        // The wait is predicted. A measured one would lag behind the queue, and make a shedder swing.
        let by_wait =
            ahead * queue.grants_per_place() / self.limit().max(1) as f64 * self.timing.mean().over(bounds.max_wait);
        self.fill.set(if queue.is_standing() && !is_keyed { 1.0 } else { by_length.max(by_wait).min(1.0) });
        self.waiting.set(queue.waiting());
        self.streaming.set(holds.len());
        self.capacity.set(bounds.capacity);
        self.next_hold_end.set(locked.next_hold_end());
    }

    pub(super) fn set_limit(&self, limit: Limit) {
        self.change_limit(limit, false);
    }

    fn change_limit(&self, limit: Limit, keeps_learned: bool) {
        let mut controller = self.controller.lock();
        let _dropped_after_the_lock = controller.as_ref().and_then(Controller::custom);
        let previous = controller.take().filter(|_| keeps_learned);
        self.write_limit(match limit {
            Limit::Fixed(limit) => limit,
            Limit::Adaptive(tuning) => controller.insert(Controller::new(tuning, previous)).limit(),
        });
        self.is_adaptive.set(controller.is_some());
        drop(controller);
        self.with_queue(self.clock.now(), |_| {});
    }

    /// The caller holds the controller's lock.
    fn write_limit(&self, limit: usize) {
        // No limit shows as 0, and a vast one as what a gauge can still add exactly.
        let shown = |limit: usize| if limit == usize::MAX { 0 } else { limit.min(u32::MAX as usize) as i64 };
        self.gauges.add(Level::Limit, shown(limit) - shown(self.limit()));
        self.limit.set(limit);
    }

    #[inline]
    pub(super) fn is_adaptive(&self) -> bool {
        self.is_adaptive.get()
    }

    /// Tells an adaptive limit of a request that finds it nearly reached.
    #[inline]
    pub(super) fn note_arrival(&self) {
        let in_flight = self.in_flight();
        if is_crowded(in_flight, self.limit()) {
            let now = self.clock.now();
            self.adapt(now, |controller| controller.crowded(in_flight, self.unanswered(), now));
        }
    }

    /// Tells an adaptive limit of a call that has ended.
    pub(super) fn observe(&self, sample: Sample) {
        let custom = self.adapt(sample.ended, |controller| {
            controller.observe(sample);
            controller.custom()
        });
        if let Some(custom) = custom.flatten() {
            custom.observe(sample);
            self.adapt(self.clock.now(), |_| {});
        }
    }

    /// Runs `tell` under the controller's lock, and then applies the controller's limit.
    fn adapt<T>(&self, now: Moment, tell: impl FnOnce(&mut Controller) -> T) -> Option<T> {
        let mut locked = self.controller.lock();
        let controller = locked.as_mut()?;
        let (before, result, limit) = (self.limit(), tell(controller), controller.limit());
        if limit != before {
            self.write_limit(limit);
        }
        drop(locked);
        if limit > before {
            self.with_queue(now, |_| {});
        }
        Some(result)
    }

    pub(super) fn bounds(&self) -> Bounds {
        self.locked.lock().bounds
    }

    pub(super) fn set_queue(&self, capacity: usize, max_wait: Nanos) {
        self.with_queue(self.clock.now(), |locked| locked.bounds = Bounds { capacity, max_wait, ..locked.bounds });
    }

    pub(super) fn release_all(&self) {
        let now = self.clock.now();
        self.with_queue(now, |locked| self.take_for_waiters(locked.queue.grant_all(now)));
    }

    #[inline]
    pub(super) fn limit(&self) -> usize {
        self.limit.get()
    }

    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        self.counts.state.load(Acquire) & !QUEUED
    }

    /// The requests in flight whose response has not begun.
    pub(super) fn unanswered(&self) -> usize {
        self.in_flight().saturating_sub(self.streaming.get())
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.get()
    }

    pub(super) fn reading(&self) -> Reading {
        // Stalled bodies must not keep the pressure up, or a shedder would turn away all who could reclaim them.
        self.reclaim_overdue_holds();
        let slots = Reading::occupancy(self.in_flight(), self.limit());
        let level = if self.waiting() == 0 { slots.level } else { 1.0 + self.fill.get() };
        Reading { level, signal: if self.has_queue() { Signal::Queue } else { slots.signal } }
    }
}

impl Owner for Arc<Pool> {
    fn clock(&self) -> &Clock {
        &self.clock
    }

    fn visit<T>(&self, now: Moment, visit: impl FnOnce(&mut WaitQueue, Moment) -> T) -> Option<T> {
        Some(self.with_queue(now, |locked| {
            let next_event = locked.next_hold_end();
            visit(&mut locked.queue, next_event)
        }))
    }
}
