//! The reads that are under way, so that a reply which a write has overtaken is not kept.
//!
//! It holds at most two marks for each such read. The cache's own map could evict one while it is needed.

use std::collections::HashMap;

use super::target::{EntryId, Target};
use crate::base::sync::{Mutex, MutexGuard};

const SHARDS: usize = 16;

/// Orders requests by when they began, and tells one index from another.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Serial(pub(super) u64);

/// What a read asks for, and when it began.
#[derive(Clone, Copy)]
pub(super) struct Fetch {
    pub(super) target: Target,
    pub(super) serial: Serial,
}

#[derive(Default)]
struct Mark {
    readers: usize,
    outdated_before: Serial,
}

#[derive(Default)]
pub(super) struct Marks(HashMap<EntryId, Mark>);

impl Marks {
    pub(super) fn join(&mut self, target: &Target) {
        for id in [target.resource, target.view] {
            self.0.entry(id).or_default().readers += 1;
        }
    }

    pub(super) fn leave(&mut self, target: &Target) {
        for id in [target.resource, target.view] {
            match self.0.get_mut(&id) {
                Some(mark) if mark.readers > 1 => mark.readers -= 1,
                _ => _ = self.0.remove(&id),
            }
        }
    }

    /// Outdates the reads of a resource or a view that began before `serial`.
    pub(super) fn outdate(&mut self, id: &EntryId, serial: Serial) {
        if let Some(mark) = self.0.get_mut(id) {
            mark.outdated_before = mark.outdated_before.max(serial);
        }
    }

    pub(super) fn is_outdated(&self, &Fetch { target, serial }: &Fetch) -> bool {
        [target.resource, target.view].iter().filter_map(|id| self.0.get(id)).any(|mark| serial < mark.outdated_before)
    }
}

#[derive(Default)]
pub(super) struct InFlight([Mutex<Marks>; SHARDS]);

impl InFlight {
    /// A resource's entries change only under this lock, so nothing comes between a check and what it allows.
    pub(super) fn lock(&self, resource: &EntryId) -> MutexGuard<'_, Marks> {
        self.0[usize::from(resource[0]) % SHARDS].lock()
    }
}
