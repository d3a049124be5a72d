//! The calls that can be joined, and the views whose replies could not be shared.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use quick_cache::sync::Cache;
use tokio::sync::watch;
use tokio::time::Instant;

use super::progress::Progress;
use crate::base::clock::{Nanos, after};
use crate::base::sync::{AtomicU64, AtomicUsize, Mutex, MutexGuard};
use crate::layers::degrade::in_flight::{Fetch, Serial};
use crate::layers::degrade::target::EntryId;
use crate::request::key::Origin;

const SHARDS: usize = 16;
const WRITER_SLOTS: usize = 4096;
const MAX_UNSHAREABLE: usize = 4096;
const UNSHAREABLE_FOR: Nanos = Nanos::from_secs(10);

/// It is listed until its leader hears a response or is dropped, so there is at most one for each request under way.
pub(super) struct Flight {
    pub(super) fetch: Fetch,
    /// A call that hangs takes no followers after this.
    pub(super) open_until: Instant,
    pub(super) progress: watch::Receiver<Progress>,
    /// Also set in shadow, where nobody waits.
    pub(super) is_followed: bool,
}

pub(in crate::layers::degrade) struct Flights {
    shards: [Mutex<HashMap<EntryId, Flight>>; SHARDS],
    /// Until when each view is left unmerged.
    unshareable: Cache<EntryId, Instant>,
    /// When each user last wrote. Users who share a slot only cost each other a call.
    last_writes: Box<[AtomicU64]>,
    followers: AtomicUsize,
    releases: watch::Sender<()>,
}

impl Default for Flights {
    fn default() -> Self {
        Self {
            shards: Default::default(),
            unshareable: Cache::new(MAX_UNSHAREABLE),
            last_writes: (0..WRITER_SLOTS).map(|_| AtomicU64::new(0)).collect(),
            followers: AtomicUsize::new(0),
            releases: watch::Sender::new(()),
        }
    }
}

impl Flights {
    pub(in crate::layers::degrade) fn followers(&self) -> usize {
        self.followers.load(Relaxed)
    }

    /// Sends every follower on to the backend.
    pub(in crate::layers::degrade) fn release_followers(&self) {
        self.releases.send_replace(());
    }

    pub(super) fn releases(&self) -> watch::Receiver<()> {
        self.releases.subscribe()
    }

    /// The cache's locks may be taken under this one, and never the other way round.
    pub(super) fn lock(&self, id: &EntryId) -> MutexGuard<'_, HashMap<EntryId, Flight>> {
        self.shards[usize::from(id[0]) % SHARDS].lock()
    }

    /// Unlists the flight of this read, unless a later one has taken its place.
    pub(super) fn close(&self, id: &EntryId, read: Serial) -> Option<Flight> {
        let mut shard = self.lock(id);
        if shard.get(id)?.fetch.serial == read { shard.remove(id) } else { None }
    }

    pub(in crate::layers::degrade) fn note_write(&self, user: Origin, ended: Serial) {
        self.last_write(user).fetch_max(ended.0, Relaxed);
    }

    pub(super) fn has_written_since(&self, user: Origin, read: Serial) -> bool {
        self.last_write(user).load(Relaxed) > read.0
    }

    fn last_write(&self, user: Origin) -> &AtomicU64 {
        &self.last_writes[user.0 as usize % WRITER_SLOTS]
    }

    pub(super) fn is_unshareable(&self, view: &EntryId, now: Instant) -> bool {
        self.unshareable.get(view).is_some_and(|until| now < until)
    }

    pub(super) fn mark_unshareable(&self, view: EntryId) {
        self.unshareable.insert(view, after(Instant::now(), UNSHAREABLE_FOR));
    }

    pub(super) fn mark_shareable(&self, view: &EntryId) {
        self.unshareable.remove(view);
    }
}

/// One follower's place in a flight, and in the count of them all.
pub(in crate::layers::degrade) struct Seat {
    flights: Arc<Flights>,
    pub(super) progress: watch::Receiver<Progress>,
}

impl Seat {
    pub(super) fn take(flights: &Arc<Flights>, flight: &Flight, max_followers: usize) -> Option<Self> {
        let one_more = |followers: usize| (followers < max_followers).then(|| followers + 1);
        flights.followers.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(Self { flights: flights.clone(), progress: flight.progress.clone() })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.flights.followers.fetch_sub(1, Relaxed);
    }
}
