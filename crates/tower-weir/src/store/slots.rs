//! One shard's map from keys to values.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use foldhash::SharedSeed;
use foldhash::quality::SeedableRandomState;
use hashbrown::HashTable;

use crate::clock::{Moment, Nanos};
use crate::key::Key;

/// An idle key stays this long while there is room, so that a regular caller is not dropped and added each time.
pub(super) const GRACE: Nanos = Nanos::from_secs(5);

/// A key in 16 bytes: a short key itself, or 120 bits of a longer one's seeded hash.
///
/// Not an array, which would be stored as two words and loaded as one vector. That stalls the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fingerprint(pub(super) u64, pub(super) u64);

impl Fingerprint {
    /// The fingerprint of [`Key::NONE`].
    pub(crate) const NONE: Self = Self(0, 0);
}

/// Where a key belongs in one table.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) print: Fingerprint,
    pub(super) hash: u64,
}

/// The table has no room for another key.
#[derive(Clone, Copy)]
pub(crate) struct Full;

pub(crate) trait Expires {
    /// From this time on, forgetting the value changes no decision.
    fn idle_at(&self) -> Moment;
}

impl Expires for Moment {
    fn idle_at(&self) -> Moment {
        *self
    }
}

/// What the shards of a table share: its seeds, and its count of keys.
pub(crate) struct Census {
    hashers: [SeedableRandomState; 2],
    pub(super) max_keys: usize,
    pub(super) counts: Counts,
}

/// Away from the seeds, which every request reads.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Counts {
    pub(super) keys: AtomicUsize,
    pub(super) turned_away: AtomicU64,
}

impl Census {
    pub(super) fn new(max_keys: usize) -> Self {
        // std's seeds come from the operating system; foldhash's own are only as random as addresses are.
        let hasher = |_| SeedableRandomState::with_seed(RandomState::new().hash_one(0), SharedSeed::global_random());
        Self { hashers: std::array::from_fn(hasher), max_keys, counts: Counts::default() }
    }

    #[inline]
    pub(super) fn locate(&self, key: &Key) -> Place {
        self.place(key.short().map_or_else(|| self.fingerprint_long(key), |(low, high)| Fingerprint(low, high)))
    }

    fn fingerprint_long(&self, key: &Key) -> Fingerprint {
        let [first, second] = &self.hashers;
        Fingerprint(first.hash_one(key.encoded()) | 0xFF, second.hash_one(key.encoded()))
    }

    #[inline]
    pub(super) fn place(&self, print: Fingerprint) -> Place {
        Place { print, hash: self.hashers[0].hash_one(u128::from(print.0) | u128::from(print.1) << 64) }
    }

    fn enrol(&self) -> Result<(), Full> {
        let one_more = |keys: usize| (keys < self.max_keys).then(|| keys + 1);
        self.counts.keys.try_update(Relaxed, Relaxed, one_more).map(drop).map_err(|_| Full)
    }
}

pub(crate) struct Slots<V>(HashTable<(Fingerprint, V)>);

impl<V> Default for Slots<V> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

impl<V: Expires> Slots<V> {
    #[inline]
    pub(crate) fn get_mut(&mut self, place: Place) -> Option<&mut V> {
        // A key lies in or near this bucket. Reading it now overlaps its cache miss with that of the control bytes.
        let home = place.hash as usize & (self.0.num_buckets() - 1);
        std::hint::black_box(self.0.get_bucket(home).map(|(print, _)| print.0));
        self.0.find_mut(place.hash, |(print, _)| *print == place.print).map(|(_, value)| value)
    }

    /// The key's value, which `make` gives if the key is new.
    #[inline]
    pub(crate) fn entry(
        &mut self,
        place: Place,
        census: &Census,
        now: Moment,
        make: impl FnOnce() -> V,
    ) -> Result<&mut V, Full> {
        match self.0.find_bucket_index(place.hash, |(print, _)| *print == place.print) {
            Some(index) => self.0.get_bucket_mut(index).map(|(_, value)| value).ok_or(Full),
            None => self.insert(place, census, now, make()),
        }
    }

    /// Adds a key that is not there.
    pub(crate) fn insert(&mut self, place: Place, census: &Census, now: Moment, value: V) -> Result<&mut V, Full> {
        census.enrol()?;
        if self.0.len() == self.0.capacity() {
            self.forget_idle(now - GRACE, census);
            self.refit(census);
        }
        Ok(self.put(place, census, value))
    }

    /// Adds a key that only moves here, and so is owed its place even in a full table.
    pub(super) fn restore(&mut self, print: Fingerprint, census: &Census, value: V) {
        census.counts.keys.fetch_add(1, Relaxed);
        self.put(census.place(print), census, value);
    }

    fn put(&mut self, place: Place, census: &Census, value: V) -> &mut V {
        let entry = self.0.insert_unique(place.hash, (place.print, value), |(print, _)| census.place(*print).hash);
        &mut entry.into_mut().1
    }

    pub(crate) fn remove(&mut self, place: Place, census: &Census) -> Option<V> {
        let ((_, value), _) = self.0.find_entry(place.hash, |(print, _)| *print == place.print).ok()?.remove();
        census.counts.keys.fetch_sub(1, Relaxed);
        Some(value)
    }

    pub(super) fn drain(&mut self, census: &Census) -> impl Iterator<Item = (Fingerprint, V)> + use<V> {
        census.counts.keys.fetch_sub(self.0.len(), Relaxed);
        std::mem::take(&mut self.0).into_iter()
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.iter_mut().map(|(_, value)| value)
    }

    fn forget_idle(&mut self, before: Moment, census: &Census) {
        let keys = self.0.len();
        self.0.retain(|(_, value)| value.idle_at() > before);
        census.counts.keys.fetch_sub(keys - self.0.len(), Relaxed);
    }

    /// Moves to the smallest table with an eighth to spare. Left alone, hashbrown doubles a table that is merely
    /// clogged by removals.
    fn refit(&mut self, census: &Census) {
        let keys = self.0.len();
        for (print, value) in std::mem::replace(&mut self.0, HashTable::with_capacity(keys + keys.div_ceil(8))) {
            self.put(census.place(print), census, value);
        }
    }

    /// Forgets the keys that were idle by `before`, gives memory back, and tells how many keys it looked at.
    pub(super) fn sweep(&mut self, before: Moment, census: &Census) -> usize {
        let keys = self.0.len();
        self.forget_idle(before, census);
        if self.0.len() < self.0.num_buckets() / 4 && keys > self.0.len() {
            self.refit(census);
        }
        keys
    }
}
