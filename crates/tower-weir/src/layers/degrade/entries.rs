//! The cache's map, whose size can change while it is in use.

use std::sync::{Arc, OnceLock};

use http::{HeaderMap, HeaderName};
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use super::in_flight::Serial;
use super::stored::Stored;
use super::target::{EntryId, IdWriter, Target};
use crate::base::clock::Nanos;
use crate::request::protocol::BoxError;

/// What an entry takes beside its content, counted generously.
const ENTRY_OVERHEAD: usize = 256;
const FIELD_OVERHEAD: usize = 96;

pub(super) struct Index {
    pub(super) serial: Serial,
    pub(super) vary: Vec<HeaderName>,
}

impl Index {
    pub(super) fn view_id(&self, target: &Target) -> EntryId {
        IdWriter::new("index").part(&self.serial.0.to_le_bytes()).part(&target.view).finish()
    }

    pub(super) fn reply_id(&self, request: &HeaderMap) -> EntryId {
        let id = IdWriter::new("reply").part(&self.serial.0.to_le_bytes());
        self.vary.iter().fold(id, |id, name| id.field(request, name)).finish()
    }
}

#[derive(Clone)]
pub(super) enum Entry {
    Index(Arc<Index>),
    Reply(Arc<Stored>),
}

impl Entry {
    pub(super) fn body_bytes(&self) -> usize {
        if let Self::Reply(stored) = self { stored.body.len() } else { 0 }
    }
}

#[derive(Clone)]
pub(super) struct BySize;

impl Weighter<EntryId, Entry> for BySize {
    fn weight(&self, _: &EntryId, entry: &Entry) -> u64 {
        let field = |name: &HeaderName| FIELD_OVERHEAD + name.as_str().len();
        let content: usize = match entry {
            Entry::Index(index) => index.vary.iter().map(field).sum(),
            Entry::Reply(stored) => stored.fields.iter().map(|(name, value)| field(name) + value.len()).sum(),
        };
        (ENTRY_OVERHEAD + content + entry.body_bytes()) as u64
    }
}

#[derive(Clone, Copy)]
pub(super) struct CacheLimits {
    pub(super) max_age: Nanos,
    pub(super) max_bytes: usize,
    pub(super) max_body_bytes: usize,
}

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
