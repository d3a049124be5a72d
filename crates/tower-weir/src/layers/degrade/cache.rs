//! The last good replies, and their bounds.
//!
//! A resource has an index entry. Under it is an index for each view, which says what its replies vary on, and under
//! that a reply for each variant. An entry is named after the serial number of the index above it, so removing an index
//! puts all that is under it out of reach at once.

use std::borrow::Borrow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use http::{HeaderMap, HeaderName};

use super::credentials::Warnings;
use super::entries::{CacheLimits, Entries, Entry, Index};
use super::in_flight::{Fetch, InFlight, Serial};
use super::stored::Stored;
use super::target::{EntryId, Target};
use crate::base::clock::Clock;
use crate::base::sync::{AtomicU64, AtomicUsize};
use crate::request::protocol::BoxError;

/// What the cache has for one request.
pub(super) struct Found {
    pub(super) view_id: EntryId,
    pub(super) view: Arc<Index>,
    pub(super) reply_id: EntryId,
    pub(super) stored: Option<Arc<Stored>>,
}

pub(super) struct LastGood {
    entries: Entries,
    limits: ArcSwap<CacheLimits>,
    /// The bytes of replies that are still arriving. They have a bound of their own, equal to the cache's.
    pub(super) arriving: AtomicUsize,
    serials: AtomicU64,
    in_flight: InFlight,
    pub(super) warnings: Warnings,
    pub(super) clock: Clock,
}

impl LastGood {
    pub(super) fn new(limits: CacheLimits) -> Result<Self, BoxError> {
        Ok(Self {
            entries: Entries::new(limits)?,
            limits: ArcSwap::from_pointee(limits),
            arriving: AtomicUsize::new(0),
            serials: AtomicU64::new(0),
            in_flight: InFlight::default(),
            warnings: Warnings::default(),
            clock: Clock::new(),
        })
    }

    pub(super) fn limits(&self) -> CacheLimits {
        **self.limits.load()
    }

    /// Takes on the limits of `empty`, also for the replies that it holds.
    pub(super) fn limit_as(&self, empty: Self) {
        let limits = empty.limits();
        if limits.max_body_bytes < self.limits.swap(Arc::new(limits)).max_body_bytes {
            self.entries.current().retain(|_, entry| entry.body_bytes() <= limits.max_body_bytes);
        }
        self.entries.resize_as(empty.entries);
    }

    pub(super) fn bytes(&self) -> u64 {
        self.entries.current().weight()
    }

    pub(super) fn next_serial(&self) -> Serial {
        Serial(self.serials.fetch_add(1, Relaxed))
    }

    fn index(&self, id: &EntryId) -> Option<Arc<Index>> {
        if let Entry::Index(index) = self.entries.current().get(id)? { Some(index) } else { None }
    }

    fn reply(&self, id: &EntryId) -> Option<Arc<Stored>> {
        if let Entry::Reply(stored) = self.entries.current().get(id)? { Some(stored) } else { None }
    }

    /// Replaces an index that varies on other headers.
    fn index_for(&self, id: EntryId, vary: Vec<HeaderName>) -> Arc<Index> {
        self.index(&id).filter(|index| index.vary == vary).unwrap_or_else(|| {
            let index = Arc::new(Index { serial: self.next_serial(), vary });
            self.entries.current().insert(id, Entry::Index(index.clone()));
            index
        })
    }

    pub(super) fn begin_read(&self, target: Target) -> Fetch {
        let mut marks = self.in_flight.lock(&target.resource);
        marks.join(&target);
        Fetch { target, serial: self.next_serial() }
    }

    pub(super) fn end_read(&self, target: &Target) {
        self.in_flight.lock(&target.resource).leave(target);
    }

    pub(super) fn is_outdated(&self, read: &Fetch) -> bool {
        self.in_flight.lock(&read.target.resource).is_outdated(read)
    }

    /// Outdates the reads of a resource that are under way, and leaves what is kept.
    pub(super) fn outdate(&self, resource: &EntryId) {
        self.in_flight.lock(resource).outdate(resource, self.next_serial());
    }

    pub(super) fn view(&self, target: &Target) -> Option<(EntryId, Arc<Index>)> {
        let id = self.index(&target.resource)?.view_id(target);
        Some((id, self.index(&id)?))
    }

    /// `request` gives the request's headers, or at least those that it is asked for.
    pub(super) fn find<H: Borrow<HeaderMap>>(
        &self,
        target: &Target,
        request: impl FnOnce(&[HeaderName]) -> H,
    ) -> Option<Found> {
        let (view_id, view) = self.view(target)?;
        let reply_id = view.reply_id(request(&view.vary).borrow());
        Some(Found { view_id, view, reply_id, stored: self.reply(&reply_id) })
    }

    /// Where a read's reply is to be stored, unless the read has been overtaken.
    pub(super) fn place(&self, read: &Fetch, vary: Vec<HeaderName>, request: &HeaderMap) -> Option<EntryId> {
        let marks = self.in_flight.lock(&read.target.resource);
        if marks.is_outdated(read) {
            return None;
        }
        let view_id = self.index_for(read.target.resource, Vec::new()).view_id(&read.target);
        Some(self.index_for(view_id, vary).reply_id(request))
    }

    pub(super) fn store(&self, read: &Fetch, id: EntryId, stored: Arc<Stored>) {
        let marks = self.in_flight.lock(&read.target.resource);
        let has_newer = self.reply(&id).is_some_and(|kept| kept.is_newer_than(&stored, self.limits().max_age));
        if !has_newer && !marks.is_outdated(read) {
            self.entries.current().insert(id, Entry::Reply(stored));
        }
    }

    pub(super) fn expire(&self, target: &Target, id: &EntryId, stored: &Arc<Stored>) {
        let _marks = self.in_flight.lock(&target.resource);
        if self.reply(id).is_some_and(|kept| Arc::ptr_eq(&kept, stored)) {
            self.entries.remove(id);
        }
    }

    /// Forgets an entry that a read's reply has made wrong, and what earlier reads of its view have yet to bring.
    pub(super) fn forget(&self, read: &Fetch, id: Option<EntryId>) {
        let mut marks = self.in_flight.lock(&read.target.resource);
        marks.outdate(&read.target.view, read.serial);
        if let Some(id) = id.filter(|id| self.reply(id).is_none_or(|kept| kept.serial < read.serial)) {
            self.entries.remove(&id);
        }
    }

    /// Forgets every reply for a resource, whoever it was for, and those that are on their way.
    pub(super) fn invalidate(&self, resource: &EntryId) {
        let mut marks = self.in_flight.lock(resource);
        marks.outdate(resource, self.next_serial());
        self.entries.remove(resource);
    }
}
