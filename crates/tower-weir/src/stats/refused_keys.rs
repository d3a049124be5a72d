//! The keys that a layer refuses most, found in bounded memory as Misra and Gries do.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::atomic::Shared;
use crate::base::sync::Mutex;
use crate::request::key::Key;

const MOST_LISTED: usize = 100;
/// A key with more than one in this many refusals is sure to be among them.
const CANDIDATES: usize = 1024;
const FORGET_AFTER: Duration = Duration::from_secs(300);

struct Candidate {
    refusals: u64,
    /// Its refusals, less one for each stranger who found no room.
    lead: u64,
    last_refused: Instant,
}

#[derive(Default)]
pub(crate) struct RefusedKeys {
    listed: Shared<usize>,
    candidates: Mutex<HashMap<Key, Candidate>>,
}

impl RefusedKeys {
    pub(crate) fn track(&self, keys: usize) {
        self.listed.set(keys.min(MOST_LISTED));
        if keys == 0 {
            *self.candidates.lock() = HashMap::new();
        }
    }

    /// Reads the key only if keys are being tracked.
    pub(crate) fn note(&self, key: impl FnOnce() -> Option<Key>) {
        if self.listed.get() > 0
            && let Some(key) = key().filter(|key| !key.is_none())
        {
            self.count(key);
        }
    }

    fn count(&self, key: Key) {
        let (now, mut candidates) = (Instant::now(), self.candidates.lock());
        if candidates.len() == CANDIDATES && !candidates.contains_key(&key) {
            // This pays for itself: it takes away as much lead as 1,024 refusals have added.
            return candidates.retain(|_, candidate| {
                candidate.lead -= 1;
                candidate.lead > 0 && candidate.is_recent(now)
            });
        }
        let fresh = || Candidate { refusals: 0, lead: 0, last_refused: now };
        let candidate = candidates.entry(key).or_insert_with(fresh);
        let Candidate { refusals, lead, .. } = if candidate.is_recent(now) { &*candidate } else { &fresh() };
        *candidate = Candidate { refusals: refusals + 1, lead: lead + 1, last_refused: now };
    }

    pub(crate) fn most_refused(&self) -> Vec<(Key, u64)> {
        let (now, mut candidates) = (Instant::now(), self.candidates.lock());
        candidates.retain(|_, candidate| candidate.is_recent(now));
        let mut keys: Vec<_> = candidates.iter().map(|(key, candidate)| (*key, candidate.refusals)).collect();
        drop(candidates);
        // Ties keep one order, so that a list on a screen holds still.
        keys.sort_unstable_by(|(a, of_a), (b, of_b)| (Reverse(of_a), a.encoded()).cmp(&(Reverse(of_b), b.encoded())));
        keys.truncate(self.listed.get());
        keys
    }
}

impl Candidate {
    fn is_recent(&self, now: Instant) -> bool {
        now.duration_since(self.last_refused) < FORGET_AFTER
    }
}
