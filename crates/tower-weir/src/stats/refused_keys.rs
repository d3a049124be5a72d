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
const RECENT_SECONDS: usize = 10;

/// A key that a layer has refused, from [`AnyLayer::refused_keys`](crate::AnyLayer::refused_keys).
///
/// Real refusals and those in shadow are never added up. The counts start again when one follows the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RefusedKey {
    key: Key,
    recent: u64,
    total: u64,
    since_last: Duration,
    in_shadow: bool,
}

impl RefusedKey {
    /// The caller.
    pub fn key(&self) -> Key {
        self.key
    }

    /// Its refusals in the last 10 seconds.
    pub fn recent(&self) -> u64 {
        self.recent
    }

    /// Its refusals since it last went 5 minutes without one.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The time since its latest refusal.
    pub fn since_last(&self) -> Duration {
        self.since_last
    }

    /// Whether these requests passed all the same, because the layer was in shadow.
    pub fn in_shadow(&self) -> bool {
        self.in_shadow
    }
}

struct Candidate {
    refusals: u64,
    /// Its refusals, less one for each stranger who found no room.
    lead: u64,
    last_refused: Instant,
    run: Run,
}

/// A key's latest refusals that were all real, or all in shadow.
struct Run {
    in_shadow: bool,
    began: Instant,
    total: u64,
    /// The second of the last refusal, counted from `began`.
    second: u32,
    /// The refusals in that second, and in each before it.
    by_second: [u32; RECENT_SECONDS],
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
    pub(crate) fn note(&self, in_shadow: bool, key: impl FnOnce() -> Option<Key>) {
        if self.listed.get() > 0
            && let Some(key) = key().filter(|key| !key.is_none())
        {
            self.count(key, in_shadow);
        }
    }

    fn count(&self, key: Key, in_shadow: bool) {
        let (now, mut candidates) = (Instant::now(), self.candidates.lock());
        if candidates.len() == CANDIDATES && !candidates.contains_key(&key) {
            // This pays for itself: it takes away as much lead as 1,024 refusals have added.
            candidates.retain(|_, candidate| {
                candidate.lead -= 1;
                candidate.lead > 0 && candidate.is_recent(now)
            });
            if candidates.len() < CANDIDATES {
                return;
            }
            // A crowd that is no longer refused must not keep out someone who is.
            let idle = candidates.iter().filter(|(_, candidate)| candidate.run.recent(now) == 0);
            let Some((&weakest, _)) = idle.min_by_key(|(_, candidate)| candidate.lead) else { return };
            candidates.remove(&weakest);
        }
        let fresh = || Candidate { refusals: 0, lead: 0, last_refused: now, run: Run::new(in_shadow, now) };
        let candidate = candidates.entry(key).or_insert_with(fresh);
        if !candidate.is_recent(now) {
            *candidate = fresh();
        } else if candidate.run.in_shadow != in_shadow {
            candidate.run = Run::new(in_shadow, now);
        }
        (candidate.refusals, candidate.lead, candidate.last_refused) =
            (candidate.refusals + 1, candidate.lead + 1, now);
        candidate.run.count(now);
    }

    pub(crate) fn most_refused(&self) -> Vec<(Key, u64)> {
        self.ranked(|candidate, _| candidate.refusals)
    }

    pub(crate) fn most_refused_lately(&self) -> Vec<RefusedKey> {
        let ranked = self.ranked(|Candidate { run, last_refused, .. }, now| {
            let (recent, since_last) = (run.recent(now), now.duration_since(*last_refused));
            // Among keys that are no longer refused, a large total from long ago must not hide the latest.
            let staleness = if recent == 0 { since_last } else { Duration::ZERO };
            (recent, Reverse(staleness), run.total, run.in_shadow, since_last)
        });
        let listed =
            |(key, (recent, _, total, in_shadow, since_last))| RefusedKey { key, recent, total, since_last, in_shadow };
        ranked.into_iter().map(listed).collect()
    }

    fn ranked<T: Ord>(&self, rank: impl Fn(&Candidate, Instant) -> T) -> Vec<(Key, T)> {
        let (now, mut candidates) = (Instant::now(), self.candidates.lock());
        candidates.retain(|_, candidate| candidate.is_recent(now));
        let mut keys: Vec<_> = candidates.iter().map(|(key, candidate)| (*key, rank(candidate, now))).collect();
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

impl Run {
    fn new(in_shadow: bool, began: Instant) -> Self {
        Self { in_shadow, began, total: 0, second: 0, by_second: [0; RECENT_SECONDS] }
    }

    fn count(&mut self, now: Instant) {
        let second = self.second_at(now);
        let passed = RECENT_SECONDS.min((second - self.second) as usize);
        self.by_second.rotate_right(passed);
        self.by_second[..passed].fill(0);
        (self.second, self.total, self.by_second[0]) = (second, self.total + 1, self.by_second[0].saturating_add(1));
    }

    fn recent(&self, now: Instant) -> u64 {
        let kept = RECENT_SECONDS.saturating_sub((self.second_at(now) - self.second) as usize);
        self.by_second[..kept].iter().copied().map(u64::from).sum()
    }

    /// A thread can read the clock, stall, and come to the lock after others.
    fn second_at(&self, now: Instant) -> u32 {
        self.second.max(now.duration_since(self.began).as_secs() as u32)
    }
}
