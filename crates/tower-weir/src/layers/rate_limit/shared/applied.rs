//! The shared overrides that are in force in this process. They outlast a rebuild.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::base::clock::Moment;
use crate::layers::rate_limit::local::Local;
use crate::layers::rate_limit::ranges::Ranges;
use crate::rate::plan::Plan;
use crate::request::key::Key;

pub(super) const MAX_OVERRIDES: usize = 100_000;

/// When an override expires, and a number that sets it apart and tells its age.
type End = (Moment, u64);

pub(crate) struct Applied {
    memory: Arc<Local>,
    ranges: Ranges,
    /// Counts rebuilds. Only the latest one's follower may make changes.
    pub(super) generation: u64,
    /// Counts changes.
    pub(super) serial: u64,
    keys: HashMap<Key, End>,
    ends: BTreeMap<End, Key>,
}

impl Applied {
    pub(crate) fn new(memory: Arc<Local>, ranges: Ranges) -> Self {
        Self { memory, ranges, generation: 0, serial: 0, keys: HashMap::new(), ends: BTreeMap::new() }
    }

    /// Stops the present follower. What it has applied stays until the next has read its store.
    pub(crate) fn hand_over(&mut self, ranges: Ranges) {
        (self.generation, self.ranges) = (self.generation + 1, ranges);
    }

    /// The error is the rest of a sentence.
    pub(super) fn set(&mut self, key: Key, plan: Plan, end: Moment, now: Moment) -> Result<(), String> {
        // While a store is read afresh, its overrides can stand beside as many that it no longer has.
        if self.keys.len() >= 2 * MAX_OVERRIDES && !self.keys.contains_key(&key) {
            return Err(format!("is one of more than {MAX_OVERRIDES}"));
        }
        match key.range_prefix() {
            Some(_) => self.ranges.share(key, &plan)?,
            None => self.memory.share_override(&key, Some(plan), now),
        }
        self.serial += 1;
        if let Some(earlier) = self.keys.insert(key, (end, self.serial)) {
            self.ends.remove(&earlier);
        }
        if end < Moment::NEVER {
            self.ends.insert((end, self.serial), key);
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, key: &Key, now: Moment) {
        let Some(end) = self.keys.remove(key) else { return };
        self.ends.remove(&end);
        match key.range_prefix() {
            Some(_) => self.ranges.unshare(key),
            None => self.memory.share_override(key, None, now),
        }
    }

    /// `None` for an override that stays until it is cleared.
    pub(crate) fn end_of(&self, key: &Key) -> Option<Moment> {
        self.keys.get(key).map(|(end, _)| *end).filter(|end| *end < Moment::NEVER)
    }

    pub(super) fn expire(&mut self, now: Moment) {
        while let Some(first) = self.ends.first_entry().filter(|first| first.key().0 <= now) {
            let key = first.remove();
            self.remove(&key, now);
        }
    }

    /// Removes those that have not been set since `serial`, and tells how many.
    pub(crate) fn remove_up_to(&mut self, serial: u64, now: Moment) -> usize {
        let old: Vec<_> = self.keys.iter().filter(|(_, (_, set))| *set <= serial).map(|(key, _)| *key).collect();
        old.iter().for_each(|key| self.remove(key, now));
        old.len()
    }
}
