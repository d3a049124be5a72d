//! A sharded table of keys with a hard cap. Its callers do the cleaning, a bounded piece at a time.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use super::slots::{Counts, Expires, Full, GRACE, KeyCount, KeyLocation, Slots};
use crate::base::atomic::Shared;
use crate::base::clock::{Moment, Nanos};
use crate::base::name::Name;
use crate::base::sync::{Mutex, MutexGuard};
use crate::request::key::Key;

pub(crate) const DEFAULT_MAX_KEYS: usize = 1_000_000;
/// A full shard holds about this many keys, which bounds the pause when one grows or is swept.
const KEYS_PER_SHARD: usize = 16_384;
const TIDY_EVERY: Nanos = Nanos::from_millis(100);
/// A small table is swept whole each time, and need not be swept as often.
const TIDY_WHOLE_EVERY: Nanos = Nanos::SECOND;
/// A sweep that frees little is not repeated for this long, for each key that it looked at.
const REST_PER_KEY: Nanos = Nanos(50);

/// What a shard holds.
pub(crate) trait Contents {
    /// Forgets the keys that were idle by `before`, and tells how many keys it looked at.
    fn sweep(&mut self, before: Moment, key_count: &KeyCount) -> usize;
}

impl<V: Expires> Contents for Slots<V> {
    fn sweep(&mut self, before: Moment, key_count: &KeyCount) -> usize {
        self.sweep_by(before, key_count, |value| value.idle_at())
    }
}

#[repr(align(64))]
struct Shard<C>(Mutex<C>);

#[derive(Default)]
struct Sweeper {
    next_shard: usize,
    rests_until: Moment,
    /// For each shard that kept keys at its last sweep, when the first and the last of them turn idle.
    idle: BTreeMap<usize, (Moment, Moment)>,
    /// For the warning that the table is full.
    layer: Option<Name>,
}

pub(crate) struct KeyTable<C> {
    shards: Box<[Shard<C>]>,
    is_keyed: Shared<bool>,
    next_tidy: Shared<Moment>,
    sweeper: Mutex<Sweeper>,
    key_count: KeyCount,
}

impl<C: Contents> KeyTable<C> {
    /// `max_keys` is `None` for a layer without keys, which has only [`Key::NONE`].
    pub(crate) fn new(max_keys: Option<usize>, contents: impl Fn() -> C) -> Self {
        // The shards are fixed, so a table without keys has enough of them to be given keys later.
        let shards = max_keys.unwrap_or(0).div_ceil(KEYS_PER_SHARD).clamp(16, 4096);
        Self {
            shards: (0..shards).map(|_| Shard(Mutex::new(contents()))).collect(),
            is_keyed: Shared::new(max_keys.is_some()),
            next_tidy: Shared::new(if max_keys.is_some() { Moment::ZERO } else { Moment::NEVER }),
            sweeper: Mutex::default(),
            key_count: KeyCount::new(max_keys.unwrap_or(DEFAULT_MAX_KEYS)),
        }
    }

    /// Keys that are there stay, also beyond a lower cap.
    pub(crate) fn set_max_keys(&self, max_keys: Option<usize>) {
        match max_keys {
            Some(max_keys) => {
                self.key_count.max_keys.set(max_keys);
                self.next_tidy.change(Moment::NEVER, Moment::ZERO);
            }
            // The keys that are left over must not keep out the only one that counts now.
            None if self.is_keyed() => self.key_count.max_keys.set(self.keys().saturating_add(DEFAULT_MAX_KEYS)),
            None => {}
        }
        self.is_keyed.set(max_keys.is_some());
    }

    #[inline]
    pub(crate) fn is_keyed(&self) -> bool {
        self.is_keyed.get()
    }

    #[inline(always)]
    pub(crate) fn locate(&self, key: &Key) -> KeyLocation {
        self.key_count.locate(key)
    }

    pub(crate) fn shard_count(&self) -> usize {
        self.shards.len()
    }

    #[inline]
    pub(crate) fn shard_of(&self, place: KeyLocation) -> usize {
        // A shard's map uses the top bits.
        (usize::from((place.hash >> 16) as u16) * self.shards.len()) >> 16
    }

    #[inline(always)]
    pub(crate) fn lock(&self, shard: usize) -> MutexGuard<'_, C> {
        self.shards[shard].0.lock()
    }

    /// Runs `visit` under the lock of the key's shard.
    #[inline(always)]
    pub(crate) fn visit<T>(&self, place: KeyLocation, visit: impl FnOnce(&mut C, &KeyCount) -> T) -> T {
        visit(&mut self.lock(self.shard_of(place)), &self.key_count)
    }

    /// As `visit`, for a change that may add the key. If there is no room, it makes some and tries once more.
    #[inline]
    pub(crate) fn update<T>(
        &self,
        place: KeyLocation,
        now: Moment,
        mut change: impl FnMut(&mut C, &KeyCount) -> Result<T, Full>,
    ) -> Result<T, Full> {
        self.tidy_if_due(now);
        let changed = self.visit(place, &mut change);
        changed.or_else(|Full| self.update_in_full_table(place, now, change))
    }

    #[cold]
    fn update_in_full_table<T>(
        &self,
        place: KeyLocation,
        now: Moment,
        change: impl FnOnce(&mut C, &KeyCount) -> Result<T, Full>,
    ) -> Result<T, Full> {
        self.make_room(now).and_then(|()| self.visit(place, change)).inspect_err(|Full| self.turn_away())
    }

    #[cold]
    fn turn_away(&self) {
        if self.key_count.counts.turned_away.fetch_add(1, Relaxed) == 0 {
            let (name, max_keys) = (self.sweeper.lock().layer, self.key_count.max_keys.get());
            let layer = name.as_ref().map(Name::as_str);
            tracing::warn!(target: "tower_weir::store", layer, max_keys, "the key table is full, so new callers cannot be tracked; raise max_keys");
        }
    }

    /// Names the table's layer in its warning.
    pub(crate) fn set_layer(&self, name: Name) {
        self.sweeper.lock().layer = Some(name);
    }

    /// How long until a full table has room, if its keys spend no more. `None` if no key can tell when it turns idle.
    #[cold]
    pub(crate) fn room_in(&self, now: Moment) -> Option<Nanos> {
        let sweeper = self.sweeper.lock();
        let spans = sweeper.idle.values();
        let idle_at = match self.keys() > self.key_count.max_keys.get() {
            // Over a cap that was lowered, one key's leaving is not enough.
            true => spans.map(|&(_, last)| last).max(),
            false => spans.map(|&(first, _)| first).filter(|&first| first > now).min(),
        };
        idle_at.filter(|&at| at > now).map(|at| at.max(sweeper.rests_until) - now)
    }

    /// Visits every shard in turn, with its index.
    pub(crate) fn each(&self, mut visit: impl FnMut(usize, &mut C, &KeyCount)) {
        for (index, shard) in self.shards.iter().enumerate() {
            visit(index, &mut shard.0.lock(), &self.key_count);
        }
    }

    /// The share of the cap that is in use.
    pub(crate) fn fill(&self) -> f64 {
        (self.keys() as f64 / self.key_count.max_keys.get().max(1) as f64).min(1.0)
    }

    fn keys(&self) -> usize {
        self.key_count.counts.keys.load(Relaxed)
    }

    /// How many keys it holds, and how many it has turned away. A layer without keys has none of either.
    pub(crate) fn counts(&self) -> (usize, u64) {
        if self.is_keyed() { (self.keys(), self.key_count.counts.turned_away.load(Relaxed)) } else { (0, 0) }
    }

    pub(crate) fn stop_tidying(&self) {
        self.next_tidy.set(Moment::NEVER);
    }

    #[inline]
    pub(crate) fn tidy_if_due(&self, now: Moment) {
        if now >= self.next_tidy.get() {
            self.tidy(now);
        }
    }

    #[cold]
    fn tidy(&self, now: Moment) {
        if let Some(mut sweeper) = self.sweeper.try_lock() {
            self.next_tidy.set(now + TIDY_EVERY);
            if self.sweep_some(&mut sweeper, now - GRACE) <= KEYS_PER_SHARD {
                self.next_tidy.set(now + TIDY_WHOLE_EVERY);
            }
        }
    }

    #[cold]
    fn make_room(&self, now: Moment) -> Result<(), Full> {
        let has_room = || self.keys() < self.key_count.max_keys.get();
        let mut sweeper = self.sweeper.lock();
        if !has_room() && now >= sweeper.rests_until {
            // Start where room was promised.
            if let Some((&shard, _)) = sweeper.idle.iter().find(|(_, (first, _))| *first <= now) {
                sweeper.next_shard = shard;
            }
            let seen = self.sweep_some(&mut sweeper, now);
            if self.key_count.max_keys.get().saturating_sub(self.keys()) <= seen / 64 {
                sweeper.rests_until = now + REST_PER_KEY.times(seen as u64);
            }
        }
        if has_room() { Ok(()) } else { Err(Full) }
    }

    /// Sweeps about one full shard's worth of keys, which is all of a small table.
    fn sweep_some(&self, sweeper: &mut Sweeper, before: Moment) -> usize {
        let (Counts { first_idle, last_idle, .. }, mut seen) = (&self.key_count.counts, 0);
        for _ in 0..self.shards.len() {
            let shard = sweeper.next_shard;
            sweeper.next_shard = (shard + 1) % self.shards.len();
            first_idle.set(Moment::NEVER);
            last_idle.set(Moment::ZERO);
            seen += self.shards[shard].0.lock().sweep(before, &self.key_count);
            match first_idle.get() {
                Moment::NEVER => sweeper.idle.remove(&shard),
                first => sweeper.idle.insert(shard, (first, last_idle.get())),
            };
            if seen > KEYS_PER_SHARD {
                break;
            }
        }
        seen
    }
}
