//! The cache's map, whose size can change while it is in use.

use std::sync::OnceLock;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder};

use super::cache::{BySize, CacheLimits, Entry};
use super::target::EntryId;
use crate::request::protocol::BoxError;

pub(super) struct Entries {
    map: Cache<EntryId, Entry, BySize>,
    /// A map's shards are fixed, so one with too many is succeeded. They only get fewer, so at most four follow.
    successor: OnceLock<Box<Entries>>,
}

impl Entries {
    pub(super) fn new(limits: CacheLimits) -> Result<Self, BoxError> {
        // Each shard must have room for several of the largest entries.
        let shards = 1 << (limits.max_bytes / limits.max_body_bytes.max(4096) / 8).clamp(1, 16).ilog2();
        let options = OptionsBuilder::new()
            .shards(shards)
            .weight_capacity((limits.max_bytes / shards * shards) as u64)
            .estimated_items_capacity((limits.max_bytes / 4096).clamp(32 * shards, 1 << 20))
            .build()?;
        let map = Cache::with_options(options, BySize, DefaultHashBuilder::default(), DefaultLifecycle::default());
        Ok(Self { map, successor: OnceLock::new() })
    }

    fn newest(&self) -> &Self {
        self.successor.get().map_or(self, |successor| successor.newest())
    }

    pub(super) fn current(&self) -> &Cache<EntryId, Entry, BySize> {
        &self.newest().map
    }

    /// Oldest map first, so that an entry which is being moved does not come back.
    pub(super) fn remove(&self, id: &EntryId) {
        self.map.remove(id);
        if let Some(successor) = self.successor.get() {
            successor.remove(id);
        }
    }

    /// Takes on the size of `empty`, and keeps the entries that fit.
    pub(super) fn resize_as(&self, empty: Self) {
        let Self { map: old, successor } = self.newest();
        let shards = old.num_shards() as u64;
        if empty.map.num_shards() as u64 >= shards {
            return old.set_capacity(empty.map.capacity() / shards * shards);
        }
        let new = &successor.get_or_init(|| Box::new(empty)).map;
        for (id, entry) in old.iter().filter(|(id, _)| !new.contains_key(id)) {
            new.insert(id, entry);
            if !old.contains_key(&id) {
                new.remove(&id);
            }
        }
        old.clear();
    }
}
