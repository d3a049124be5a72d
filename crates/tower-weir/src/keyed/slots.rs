//! One shard's map from keys to values.

use std::hash::BuildHasher;
use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::quality::SeedableRandomState;

use super::map::Map;
use crate::base::atomic::Shared;
use crate::base::clock::{Moment, Nanos};
use crate::base::sync::{AtomicU64, AtomicUsize, RandomState, SharedSeed};
use crate::request::key::Key;

/// An idle key stays this long while there is room, so that a regular caller is not dropped and added each time.
pub(super) const GRACE: Nanos = Nanos::from_secs(5);

/// A key in 16 bytes: a short key itself, or 120 bits of a longer one's seeded hash.
///
/// Not an array, which would be stored as two words and loaded as one vector. That stalls the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fingerprint(NonZero<u64>, u64);

impl Fingerprint {
    /// The fingerprint of [`Key::NONE`].
    pub(crate) const NONE: Self = Self::new(0, 0);

    /// No key's kind has this bit. With it the first word is never zero, so an empty slot needs no flag.
    const MARK: u64 = 0x80;

    #[inline]
    const fn new(low: u64, high: u64) -> Self {
        Self(NonZero::new(low | Self::MARK).expect("the mark is not zero"), high)
    }

    #[inline]
    pub(crate) fn words(self) -> (u64, u64) {
        (self.0.get(), self.1)
    }

    /// The first word, if it says everything.
    #[inline]
    fn narrow(self) -> Option<NonZero<u64>> {
        (self.1 == 0).then_some(self.0)
    }
}

impl From<NonZero<u64>> for Fingerprint {
    fn from(narrow: NonZero<u64>) -> Self {
        Self(narrow, 0)
    }
}

/// A fingerprint as a map holds it.
trait Stored: Copy + Eq + Into<Fingerprint> {}

impl Stored for NonZero<u64> {}
impl Stored for Fingerprint {}

/// Where a key belongs in one table.
#[derive(Clone, Copy)]
pub(crate) struct KeyLocation {
    pub(crate) print: Fingerprint,
    pub(crate) hash: u64,
}

/// The table has no room for another key.
#[derive(Clone, Copy)]
pub(crate) struct Full;

pub(crate) trait Expires {
    /// From this time on, forgetting the value changes no decision.
    fn idle_at(&self) -> Moment;
}

/// What the shards of a table share: its seeds, and its count of keys.
pub(crate) struct KeyCount {
    hashers: [SeedableRandomState; 2],
    pub(super) max_keys: Shared<usize>,
    pub(super) counts: Counts,
}

/// Away from the seeds, which every request reads.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Counts {
    pub(super) keys: AtomicUsize,
    pub(super) turned_away: AtomicU64,
    /// The first and the last time at which a key that a sweep has kept turns idle. The table's sweeper resets them.
    pub(super) first_idle: Shared<Moment>,
    pub(super) last_idle: Shared<Moment>,
}

impl KeyCount {
    pub(super) fn new(max_keys: usize) -> Self {
        // std's seeds come from the operating system; foldhash's own are only as random as addresses are.
        let hasher = |_| SeedableRandomState::with_seed(RandomState::new().hash_one(0), SharedSeed::global_random());
        Self { hashers: std::array::from_fn(hasher), max_keys: Shared::new(max_keys), counts: Counts::default() }
    }

    #[inline]
    pub(super) fn locate(&self, key: &Key) -> KeyLocation {
        self.place(key.short().map_or_else(|| self.fingerprint_long(key), |(low, high)| Fingerprint::new(low, high)))
    }

    fn fingerprint_long(&self, key: &Key) -> Fingerprint {
        let [first, second] = &self.hashers;
        Fingerprint::new(first.hash_one(key.encoded()) | 0xFF, second.hash_one(key.encoded()))
    }

    #[inline]
    pub(crate) fn place(&self, print: Fingerprint) -> KeyLocation {
        KeyLocation { print, hash: self.hashers[0].hash_one(u128::from(print.0.get()) | u128::from(print.1) << 64) }
    }

    fn hasher<K: Stored>(&self) -> impl Fn(K) -> u64 {
        |key| self.place(key.into()).hash
    }

    /// Frees the places of keys that were enrolled by hand.
    pub(crate) fn withdraw(&self, keys: usize) {
        self.counts.keys.fetch_sub(keys, Relaxed);
    }

    pub(crate) fn enrol(&self) -> Result<(), Full> {
        let one_more = |keys: usize| (keys < self.max_keys.get()).then(|| keys + 1);
        self.counts.keys.try_update(Relaxed, Relaxed, one_more).map(drop).map_err(|_| Full)
    }

    /// Tells when the first and the last of the other keys turn idle, of those that know.
    fn forget_idle<V>(
        &self,
        map: &mut Map<impl Stored, V>,
        before: Moment,
        idle_at: impl Fn(&mut V) -> Moment,
    ) -> Option<(Moment, Moment)> {
        let (keys, mut span) = (map.len(), None);
        let keep = |value: &mut V| {
            let idle_at = idle_at(value);
            if idle_at > before && idle_at < Moment::NEVER {
                let (first, last) = span.unwrap_or((idle_at, idle_at));
                span = Some((idle_at.min(first), idle_at.max(last)));
            }
            idle_at > before
        };
        map.retain(keep, self.hasher());
        self.counts.keys.fetch_sub(keys - map.len(), Relaxed);
        span
    }

    /// Drops idle keys before a map grows.
    fn clear_if_full<V>(&self, map: &mut Map<impl Stored, V>, now: Moment, idle_at: impl Fn(&mut V) -> Moment) {
        if map.is_full() {
            self.forget_idle(map, now - GRACE, idle_at);
            // Even if that made a little room, or each newcomer might pay for another search.
            map.refit(1, self.hasher());
        }
    }

    fn sweep<V>(&self, map: &mut Map<impl Stored, V>, before: Moment, idle_at: impl Fn(&mut V) -> Moment) -> usize {
        let keys = map.len();
        if let Some((first, last)) = self.forget_idle(map, before, idle_at) {
            let Counts { first_idle, last_idle, .. } = &self.counts;
            first_idle.set(first.min(first_idle.get()));
            last_idle.set(last.max(last_idle.get()));
        }
        if map.len() <= map.capacity() / 3 && keys > map.len() {
            map.refit(0, self.hasher());
        }
        keys
    }
}

/// Keys that fit in one word, as IPv4 addresses do, lie apart from the others in smaller slots.
pub(crate) struct Slots<V> {
    narrow: Map<NonZero<u64>, V>,
    wide: Map<Fingerprint, V>,
}

impl<V> Default for Slots<V> {
    fn default() -> Self {
        Self { narrow: Map::default(), wide: Map::default() }
    }
}

impl<V> Slots<V> {
    #[inline(always)]
    pub(crate) fn get_mut(&mut self, KeyLocation { print, hash }: KeyLocation) -> Option<&mut V> {
        match print.narrow() {
            Some(word) => self.narrow.get_mut(hash, word),
            None => self.wide.get_mut(hash, print),
        }
    }

    /// The key's value, which `make` gives if the key is new.
    #[inline]
    pub(crate) fn entry(
        &mut self,
        place: KeyLocation,
        key_count: &KeyCount,
        now: Moment,
        make: impl FnOnce() -> V,
    ) -> Result<&mut V, Full>
    where
        V: Expires,
    {
        match self.get_mut(place) {
            // The borrow checker does not let the first answer out.
            Some(_) => self.get_mut(place).ok_or(Full),
            None => self.insert(place, key_count, now, make(), |value| value.idle_at()),
        }
    }

    /// Adds a key that is not there.
    pub(crate) fn insert(
        &mut self,
        place: KeyLocation,
        key_count: &KeyCount,
        now: Moment,
        value: V,
        idle_at: impl Fn(&mut V) -> Moment,
    ) -> Result<&mut V, Full> {
        key_count.enrol()?;
        match place.print.narrow() {
            Some(_) => key_count.clear_if_full(&mut self.narrow, now, idle_at),
            None => key_count.clear_if_full(&mut self.wide, now, idle_at),
        }
        Ok(self.put(place, key_count, value))
    }

    /// Adds a key that only moves here, and so is owed its place even in a full table.
    pub(crate) fn restore(&mut self, print: Fingerprint, key_count: &KeyCount, value: V) {
        key_count.counts.keys.fetch_add(1, Relaxed);
        self.put(key_count.place(print), key_count, value);
    }

    fn put(&mut self, KeyLocation { print, hash }: KeyLocation, key_count: &KeyCount, value: V) -> &mut V {
        match print.narrow() {
            Some(word) => self.narrow.insert(hash, word, value, key_count.hasher()),
            None => self.wide.insert(hash, print, value, key_count.hasher()),
        }
    }

    pub(crate) fn remove(&mut self, KeyLocation { print, hash }: KeyLocation, key_count: &KeyCount) -> Option<V> {
        let value = match print.narrow() {
            Some(word) => self.narrow.remove(hash, word, key_count.hasher()),
            None => self.wide.remove(hash, print, key_count.hasher()),
        }?;
        key_count.counts.keys.fetch_sub(1, Relaxed);
        Some(value)
    }

    pub(crate) fn drain(&mut self, key_count: &KeyCount) -> impl Iterator<Item = (Fingerprint, V)> + use<V> {
        let Self { narrow, wide } = std::mem::take(self);
        let narrow = narrow.into_entries().map(|(word, value)| (word.into(), value));
        let mut entries: Vec<_> = narrow.chain(wide.into_entries()).collect();
        key_count.counts.keys.fetch_sub(entries.len(), Relaxed);
        // In the order of their hashes, they would all crowd into one end of a map that is still small.
        fastrand::shuffle(&mut entries);
        entries.into_iter()
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.narrow.values_mut().chain(self.wide.values_mut())
    }

    /// Forgets the keys that were idle by `before`, gives memory back, and tells how many keys it looked at.
    pub(crate) fn sweep_by(
        &mut self,
        before: Moment,
        key_count: &KeyCount,
        idle_at: impl Fn(&mut V) -> Moment,
    ) -> usize {
        key_count.sweep(&mut self.narrow, before, &idle_at) + key_count.sweep(&mut self.wide, before, &idle_at)
    }
}
