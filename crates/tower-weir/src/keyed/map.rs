//! A hash map that finds a key with one wait for memory, and grows by a quarter at a time.
//!
//! A key lies in its home slot or soon after it, with no vacancy between. There are no tags: they would put a second
//! wait, or a chain of steps, before the entry's address is known, and keep the CPU from running ahead meanwhile.

/// The caller does the hashing. A `hasher` must give the hash that each key was inserted with.
pub(super) struct Map<K, V> {
    slots: Box<[Option<(K, V)>]>,
    len: usize,
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self { slots: Box::default(), len: 0 }
    }
}

impl<K: Copy + Eq, V> Map<K, V> {
    /// The share of slots in use, at most. A sparser map finds more keys at home, which small slots can afford.
    const FULL_PERCENT: usize = match size_of::<(K, V)>() {
        ..=16 => 50,
        17..=32 => 70,
        _ => 78,
    };
    const REFITTED_PERCENT: usize = Self::FULL_PERCENT * 4 / 5;

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Always leaves a vacancy, at which every search ends.
    pub(super) fn capacity(&self) -> usize {
        self.slots.len() * Self::FULL_PERCENT / 100
    }

    pub(super) fn is_full(&self) -> bool {
        self.len >= self.capacity()
    }

    #[inline]
    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize
    }

    #[inline]
    fn after(&self, index: usize) -> usize {
        if index + 1 == self.slots.len() { 0 } else { index + 1 }
    }

    /// How many steps lead from one slot to another.
    fn distance(&self, from: usize, to: usize) -> usize {
        if from <= to { to - from } else { to + self.slots.len() - from }
    }

    #[inline(always)]
    fn find(&self, hash: u64, key: K) -> Option<usize> {
        let mut index = self.home(hash);
        while self.slots.get(index)?.as_ref()?.0 != key {
            index = self.after(index);
        }
        Some(index)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, hash: u64, key: K) -> Option<&mut V> {
        let index = self.find(hash, key)?;
        self.slots.get_mut(index)?.as_mut().map(|(_, value)| value)
    }

    /// Adds a key that is not there.
    pub(super) fn insert(&mut self, hash: u64, key: K, value: V, hasher: impl Fn(K) -> u64) -> &mut V {
        if self.is_full() {
            self.refit(1, hasher);
        }
        self.put(hash, key, value)
    }

    /// The map must not be full.
    fn put(&mut self, hash: u64, key: K, value: V) -> &mut V {
        let mut index = self.home(hash);
        while self.slots[index].is_some() {
            index = self.after(index);
        }
        self.len += 1;
        &mut self.slots[index].insert((key, value)).1
    }

    pub(super) fn remove(&mut self, hash: u64, key: K, hasher: impl Fn(K) -> u64) -> Option<V> {
        self.take(self.find(hash, key)?, hasher)
    }

    /// Empties a slot, and moves back the keys that the vacancy would cut off from their homes.
    fn take(&mut self, mut vacancy: usize, hasher: impl Fn(K) -> u64) -> Option<V> {
        let (_, value) = self.slots[vacancy].take()?;
        self.len -= 1;
        let mut index = self.after(vacancy);
        while let Some((key, _)) = self.slots[index] {
            if self.distance(self.home(hasher(key)), index) >= self.distance(vacancy, index) {
                self.slots.swap(vacancy, index);
                vacancy = index;
            }
            index = self.after(index);
        }
        Some(value)
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(&mut V) -> bool, hasher: impl Fn(K) -> u64) {
        for index in 0..self.slots.len() {
            // Another key may move into the slot.
            while self.slots[index].as_mut().is_some_and(|(_, value)| !keep(value)) {
                self.take(index, &hasher);
            }
        }
    }

    /// Grows or shrinks to hold its keys, `newcomers`, and a quarter more. With none of either, it holds no memory.
    pub(super) fn refit(&mut self, newcomers: usize, hasher: impl Fn(K) -> u64) {
        let size = ((self.len + newcomers) * 100).div_ceil(Self::REFITTED_PERCENT);
        let slots = std::iter::repeat_with(|| None).take(size).collect();
        for (key, value) in std::mem::replace(self, Self { slots, len: 0 }).into_entries() {
            self.put(hasher(key), key, value);
        }
    }

    pub(super) fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.slots.into_iter().flatten()
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.slots.iter_mut().flatten().map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fmt::Debug;

    use super::*;

    fn check_against_model<K: Copy + Ord + Debug + From<u8>>(seed: u64, hasher: impl Fn(K) -> u64) {
        let (mut map, mut model) = (Map::default(), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(seed);
        let keys = || (0..=[2, 20, 120][seed as usize % 3]).map(K::from);
        for _ in 0..500 {
            let (key, value) = (random.choice(keys()).unwrap(), random.u8(..));
            match random.u8(..50) {
                0 => map.refit(0, &hasher),
                1 => {
                    map.retain(|held| *held > value, &hasher);
                    model.retain(|_, held| *held > value);
                }
                2..15 => assert_eq!(map.remove(hasher(key), key, &hasher), model.remove(&key), "seed {seed}"),
                _ if model.insert(key, value).is_some() => *map.get_mut(hasher(key), key).unwrap() = value,
                _ => assert_eq!(*map.insert(hasher(key), key, value, &hasher), value),
            }
            assert_eq!([map.len(), map.values_mut().count()], [model.len(); 2], "seed {seed}");
            keys().for_each(|key| assert_eq!(map.get_mut(hasher(key), key), model.get_mut(&key), "seed {seed}"));
        }
        assert_eq!(map.into_entries().collect::<BTreeMap<_, _>>(), model, "seed {seed}");
    }

    #[test]
    fn agrees_with_a_plain_map_however_keys_collide() {
        for seed in 0..12 {
            let scatter = |key: u64| fastrand::Rng::with_seed(key ^ seed << 8).u64(..);
            // Well spread, in five heaps, and all at the last slot, from which they wrap around.
            let hashers: [&dyn Fn(u64) -> u64; 3] = [&scatter, &|key| scatter(key % 5), &|_| u64::MAX];
            for hasher in hashers {
                check_against_model(seed, hasher);
                check_against_model(seed, |key: u128| hasher(key as u64));
            }
        }
    }
}
