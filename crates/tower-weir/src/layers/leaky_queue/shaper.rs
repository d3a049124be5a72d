//! A token bucket for each key, with a wait queue in front of it while anyone waits.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use crate::base::atomic::Shared;
use crate::base::clock::{Clock, Moment, Nanos};
use crate::base::config::{ConfigError, Subject};
use crate::base::sync::{AtomicUsize, Mutex};
use crate::keyed::{Contents, Expires, Full, KeyCount, KeyLocation, KeyTable, Slots};
use crate::pressure::{Reading, Signal};
use crate::queue::{Arrival, Bounds, Owner, Ticket, WaitQueue};
use crate::rate::algorithm::{AFTER_RELEASE, Bucket, CATCH_UP, FineMoment};
use crate::request::protocol::Refusal;
use crate::request::rejection::Reason;

/// The rate as it was given.
#[derive(Clone, Copy)]
pub(super) struct Rate {
    pub(super) count: u64,
    pub(super) period: Duration,
    pub(super) without_delay: u64,
}

impl Rate {
    pub(super) fn bucket(self, subject: Subject<'_>) -> Result<Bucket, ConfigError> {
        let Self { count, period, without_delay: burst } = self;
        if period.is_zero() {
            return Err(subject.error("rate", format_args!("({count} in 0s) has no period; give a time above zero")));
        }
        if burst == 0 {
            return Err(
                subject.error("without_delay", "is 0, but an idle queue always lets one through; give 1 or more")
            );
        }
        let bucket = Bucket::new(count, period.into(), burst);
        if count > 0 && bucket.time_for(burst) > Nanos::CENTURY {
            return Err(
                subject.error("without_delay", format_args!("({burst}) is over 100 years at this rate; lower it"))
            );
        }
        Ok(bucket)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) rate: Rate,
    pub(super) bucket: Bucket,
    pub(super) bounds: Bounds,
}

impl Pace {
    /// How many can wait before either bound is reached.
    fn room(&self) -> usize {
        let by_time = usize::try_from(self.bucket.tokens_in(self.bounds.max_wait)).unwrap_or(usize::MAX);
        self.bounds.capacity.min(by_time)
    }
}

#[derive(Default)]
struct KeyBucket {
    full_at: FineMoment,
    catches_up_until: Moment,
    queue: Option<Box<WaitQueue>>,
}

impl Expires for KeyBucket {
    fn idle_at(&self) -> Moment {
        if self.queue.is_some() { Moment::NEVER } else { self.full_at.ceil() }
    }
}

impl KeyBucket {
    fn waiting(&self) -> usize {
        self.queue.as_ref().map_or(0, |queue| queue.waiting())
    }

    /// Releases the waiters whose turn has come, and tells when the next turn is.
    fn release_due(&mut self, bucket: &Bucket, now: Moment) -> Moment {
        let Some(queue) = &mut self.queue else { return Moment::NEVER };
        // A turn that nobody claimed is simply lost.
        queue.take_returned(now);
        while let Some(arrived) = queue.next_arrived().filter(|_| bucket.capacity() > 0) {
            let due = bucket.earliest(&self.full_at, arrived.max(now - CATCH_UP), 1);
            if due > now {
                return due;
            }
            if queue.offer(due, now) {
                bucket.charge(&mut self.full_at, due, 1);
                self.catches_up_until = now + AFTER_RELEASE;
            }
        }
        Moment::NEVER
    }

    /// Takes a turn if one is free and nobody waits for it.
    #[inline]
    fn try_pass(&mut self, bucket: &Bucket, now: Moment) -> bool {
        let from = if now < self.catches_up_until { now - CATCH_UP } else { now };
        let due = bucket.earliest(&self.full_at, from, 1);
        let passes = due <= now && bucket.capacity() > 0 && self.waiting() == 0;
        if passes {
            bucket.charge(&mut self.full_at, due, 1);
        }
        passes
    }

    /// When the turn of a newcomer would come, unless that is too late.
    fn predict(&self, pace: &Pace, arrival: Arrival, now: Moment) -> Result<Moment, Refusal> {
        let ahead = self.queue.as_ref().map_or(0, |queue| queue.ahead_of(arrival.priority));
        let next = pace.bucket.earliest(&self.full_at, now, 1);
        let turn = next + pace.bucket.time_for(ahead as u64);
        match turn {
            _ if pace.bucket.capacity() == 0 => Err(Reason::QueueFull.into()),
            _ if pace.bounds.capacity == 0 => Err(Refusal::retry_after(Reason::QueueFull, next - now)),
            _ if turn - now > pace.bounds.max_wait => {
                Err(Refusal::retry_after(Reason::WaitTooLong, turn - pace.bounds.max_wait - now))
            }
            _ if turn > arrival.latest_start => Err(Reason::DeadlinePassed.into()),
            _ => Ok(turn),
        }
    }
}

/// One visit to a key, under its lock.
struct Visit {
    /// The key's part of `Shaper::waiting`, which is put right when the visit ends.
    counted: usize,
    next_turn: Moment,
}

pub(super) struct Shard {
    pace: Pace,
    buckets: Slots<KeyBucket>,
}

impl Contents for Shard {
    fn sweep(&mut self, before: Moment, key_count: &KeyCount) -> usize {
        Contents::sweep(&mut self.buckets, before, key_count)
    }
}

pub(super) struct Shaper {
    pub(super) clock: Clock,
    pub(super) table: KeyTable<Shard>,
    pace: Mutex<Pace>,
    waiting: AtomicUsize,
    /// The most that may wait over all keys, if there are keys.
    max_waiting: Shared<usize>,
    room: Shared<usize>,
}

impl Shaper {
    pub(super) fn new(pace: Pace, max_keys: Option<usize>, max_waiting: usize) -> Self {
        Self {
            clock: Clock::new(),
            table: KeyTable::new(max_keys, || Shard { pace, buckets: Slots::default() }),
            waiting: AtomicUsize::new(0),
            max_waiting: Shared::new(max_waiting),
            room: Shared::new(pace.room()),
            pace: Mutex::new(pace),
        }
    }

    pub(super) fn configure(&self, pace: Pace, max_keys: Option<usize>, max_waiting: usize) {
        self.max_waiting.set(max_waiting);
        self.table.set_max_keys(max_keys);
        self.set_pace(|_| pace);
    }

    pub(super) fn pace(&self) -> Pace {
        *self.pace.lock()
    }

    fn max_waiting(&self) -> Option<usize> {
        self.table.is_keyed().then(|| self.max_waiting.get())
    }

    #[inline]
    pub(super) fn try_pass(&self, location: KeyLocation, now: Moment) -> Result<bool, Full> {
        self.table.update(location, now, |Shard { pace, buckets }, key_count| {
            Ok(buckets.entry(location, key_count, now, KeyBucket::default)?.try_pass(&pace.bucket, now))
        })
    }

    /// Queues a request. `None` means that its turn came in the meantime.
    pub(super) fn join(&self, location: KeyLocation, arrival: Arrival, now: Moment) -> Result<Option<Ticket>, Refusal> {
        let joined = self.visit(location, now, |key, pace, visited| {
            if key.try_pass(&pace.bucket, now) {
                return Ok(None);
            }
            key.predict(pace, arrival, now)?;
            let retry_after = pace.bucket.earliest(&key.full_at, now, 1) - now;
            // With every place taken, a newcomer can only replace a waiter of its own key.
            let has_place = self.max_waiting().is_none_or(|most| self.take_place(most, visited));
            let bounds = if has_place { pace.bounds } else { Bounds { capacity: 0, ..pace.bounds } };
            let ticket = key.queue.get_or_insert_default().join(arrival, bounds, now);
            ticket.map(Some).map_err(|reason| Refusal::retry_after(reason, retry_after))
        });
        joined.unwrap_or_else(|Full| Err(self.no_room(now)))
    }

    /// The refusal of a key that the table has no room for.
    #[cold]
    pub(super) fn no_room(&self, now: Moment) -> Refusal {
        Refusal { retry_after: self.table.room_in(now), ..Reason::TooManyKeys.into() }
    }

    /// Checks and counts in one step, since keys of other shards are joining too.
    fn take_place(&self, most: usize, visited: &mut Visit) -> bool {
        let is_taken = self.waiting.try_update(Relaxed, Relaxed, |all| (all < most).then(|| all + 1)).is_ok();
        visited.counted += usize::from(is_taken);
        is_taken
    }

    /// Books the turn that a request would have waited for, without the wait.
    pub(super) fn pretend_to_join(&self, location: KeyLocation, arrival: Arrival, now: Moment) -> Result<(), Refusal> {
        let booked = self.visit(location, now, |key, pace, _| {
            let turn = key.predict(pace, arrival, now)?;
            if turn - now > pace.bucket.time_for(pace.bounds.capacity as u64) {
                return Err(Reason::QueueFull.into());
            }
            pace.bucket.charge(&mut key.full_at, turn, 1);
            Ok(())
        });
        booked.unwrap_or_else(|Full| Err(self.no_room(now)))
    }

    fn visit<T>(
        &self,
        location: KeyLocation,
        now: Moment,
        visit: impl FnOnce(&mut KeyBucket, &Pace, &mut Visit) -> T,
    ) -> Result<T, Full> {
        let mut wakers = Vec::new();
        let result = self.table.visit(location, |Shard { pace, buckets }, key_count| {
            let key = buckets.entry(location, key_count, now, KeyBucket::default)?;
            Ok(self.release_around(key, pace, now, &mut wakers, visit))
        });
        wakers.into_iter().for_each(Waker::wake);
        result
    }

    /// Releases what is due before and after `visit`, and keeps the count of waiters.
    fn release_around<T>(
        &self,
        key: &mut KeyBucket,
        pace: &Pace,
        now: Moment,
        wakers: &mut Vec<Waker>,
        visit: impl FnOnce(&mut KeyBucket, &Pace, &mut Visit) -> T,
    ) -> T {
        let mut visited = Visit { counted: key.waiting(), next_turn: key.release_due(&pace.bucket, now) };
        let result = visit(key, pace, &mut visited);
        let next_turn = key.release_due(&pace.bucket, now);
        self.waiting.fetch_add(key.waiting().wrapping_sub(visited.counted), Relaxed);
        if let Some(queue) = &mut key.queue {
            wakers.append(&mut queue.take_wakers(next_turn));
        }
        key.queue.take_if(|queue| queue.is_unused());
        result
    }

    /// Changes the pace of every key. Turns that were taken stay taken.
    pub(super) fn set_pace(&self, change: impl FnOnce(Pace) -> Pace) {
        let (now, mut wakers) = (self.clock.now(), Vec::new());
        let mut current = self.pace.lock();
        let changed = change(*current);
        *current = Pace { bucket: changed.bucket.following(&current.bucket), ..changed };
        self.room.set(current.room());
        self.table.each(|_, Shard { pace, buckets }, _| {
            let old = std::mem::replace(pace, *current);
            if old.bucket == pace.bucket {
                return;
            }
            for key in buckets.values_mut() {
                pace.bucket.adopt(&old.bucket, &mut key.full_at, now);
                self.release_around(key, pace, now, &mut wakers, |_, _, _| {});
            }
        });
        drop(current);
        wakers.into_iter().for_each(Waker::wake);
    }

    pub(super) fn release_all(&self) {
        if self.waiting() == 0 {
            return;
        }
        let (now, mut wakers) = (self.clock.now(), Vec::new());
        self.table.each(|_, Shard { pace, buckets }, _| {
            for key in buckets.values_mut() {
                self.release_around(key, pace, now, &mut wakers, |key, _, _| {
                    key.queue.as_mut().map(|queue| queue.grant_all(now))
                });
            }
        });
        wakers.into_iter().for_each(Waker::wake);
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    pub(super) fn reading(&self) -> Reading {
        let share_of = |most: usize| (self.waiting() as f64 / most.max(1) as f64).min(1.0);
        match self.max_waiting() {
            // One key's queue says nothing about the service.
            Some(most) => Reading { level: share_of(most), signal: Signal::Occupancy },
            None if self.waiting() == 0 => Reading { level: 0.0, signal: Signal::Queue },
            None => Reading { level: 1.0 + share_of(self.room.get()), signal: Signal::Queue },
        }
    }
}

/// The queue of one key.
pub(super) struct KeyQueue(pub(super) Arc<Shaper>, pub(super) KeyLocation);

impl Owner for KeyQueue {
    fn clock(&self) -> &Clock {
        &self.0.clock
    }

    fn visit<T>(&self, now: Moment, visit: impl FnOnce(&mut WaitQueue, Moment) -> T) -> Option<T> {
        self.0.visit(self.1, now, |key, _, visited| Some(visit(key.queue.as_mut()?, visited.next_turn))).ok()?
    }
}
