//! Numbers the callers that one key tells apart, and counts for each.

use std::cmp::Reverse;

use foldhash::HashMap;
use http::Request;
use tower_weir::Key;
use tower_weir::key::KeySource;

use crate::record::Record;
use crate::report::{Callers, RefusedKey};
use crate::words::printable;

/// Further callers count in the totals only.
pub(super) const MAX_CALLERS: usize = 5_000_000;
const MOST_REFUSED: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct Caller(pub(super) u32);

pub(super) struct Roster {
    source: KeySource,
    /// By number.
    keys: Vec<Key>,
    /// Addresses and other short keys lie apart, in a table that is small enough for the processor's cache.
    short: HashMap<u64, Caller>,
    long: HashMap<Key, Caller>,
    /// How to show the keys whose address stands for a host's name.
    spellings: HashMap<Key, String>,
}

impl Roster {
    pub(super) fn new(source: KeySource) -> Self {
        Self {
            source,
            keys: Vec::new(),
            short: HashMap::default(),
            long: HashMap::default(),
            spellings: HashMap::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn key(&self, Caller(number): Caller) -> &Key {
        &self.keys[number as usize]
    }

    pub(super) fn identify(&mut self, request: &Request<()>, record: Record<'_>) -> Option<Caller> {
        let key = &self.source.key_of(request)?;
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
        let short = Some(key.encoded()).filter(|bytes| bytes.len() <= size_of::<u64>()).map(word);
        if let Some(caller) = short.map_or_else(|| self.long.get(key), |word| self.short.get(&word)) {
            return Some(*caller);
        }
        let (key, caller) = (*key, (self.len() < MAX_CALLERS).then_some(Caller(self.len() as u32))?);
        self.keys.push(key);
        match short {
            Some(word) => self.short.insert(word, caller),
            None => self.long.insert(key, caller),
        };
        if let Some((address, name)) = record.address().filter(|(_, name)| !name.is_empty()) {
            let stand_in = Key::from(address).to_string();
            self.spellings.insert(key, key.to_string().replace(&stand_in, &String::from_utf8_lossy(name)));
        }
        Some(caller)
    }

    pub(super) fn most_refused(&self, counts: &Counts) -> Vec<RefusedKey> {
        let mut touched: Vec<_> = self.keys.iter().zip(&counts.0).filter(|(_, count)| count.refused > 0).collect();
        touched.sort_unstable_by_key(|(key, count)| (Reverse(count.refused), key.encoded()));
        let line = |(key, count): (&Key, &Count)| RefusedKey {
            key: printable(&self.spellings.get(key).cloned().unwrap_or_else(|| key.to_string())),
            refused: count.refused,
            requests: count.requests,
        };
        touched.into_iter().take(MOST_REFUSED).map(line).collect()
    }
}

#[derive(Clone, Copy, Default)]
struct Count {
    requests: u64,
    refused: u64,
}

/// For each caller of a roster.
#[derive(Default)]
pub(super) struct Counts(Vec<Count>);

impl Counts {
    pub(super) fn add(&mut self, Caller(number): Caller, is_refused: bool) {
        if self.0.len() <= number as usize {
            self.0.resize(number as usize + 1, Count::default());
        }
        let count = &mut self.0[number as usize];
        count.requests += 1;
        count.refused += u64::from(is_refused);
    }

    pub(super) fn callers(&self) -> Option<Callers> {
        let seen = self.0.iter().filter(|count| count.requests > 0).count() as u64;
        (seen > 0).then(|| Callers { seen, touched: self.0.iter().filter(|count| count.refused > 0).count() as u64 })
    }
}
