//! Decides whether a read leads, follows or goes alone.

use std::sync::Arc;

use http::header::{RANGE, UPGRADE};
use http::{HeaderMap, HeaderName, Method};
use tokio::sync::watch;
use tokio::time::Instant;

use super::flights::{Flight, Flights, Seat};
use super::leader::Leader;
use super::progress::{Progress, variant_id};
use crate::base::clock::{Nanos, after};
use crate::layers::degrade::cache_rules;
use crate::layers::degrade::read::Read;
use crate::layers::degrade::target::IdWriter;
use crate::request::chain::Context;
use crate::request::deadline::Deadline;
use crate::request::key::Origin;
use crate::request::protocol::Head;

#[derive(Clone)]
pub(in crate::layers::degrade) struct Merger {
    pub(in crate::layers::degrade) flights: Arc<Flights>,
    pub(in crate::layers::degrade) max_followers: usize,
    pub(in crate::layers::degrade) max_wait: Nanos,
}

pub(in crate::layers::degrade) enum Role {
    Leader(Box<Leader>),
    Follower(Seat),
    Alone,
}

/// What the layers further in may treat a request by.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    /// Each priority has its own flights, or an important request would wait in the queue of a lesser one.
    priority: Origin,
    pub(super) deadline: Option<Deadline>,
}

impl Standing {
    pub(super) fn of(head: &Head<'_>) -> Self {
        // A handler's call has them only in its context.
        let context = Context::find(head.extensions());
        let priority = head.extensions().get().copied().or(context.as_ref().map(Context::priority)).unwrap_or_default();
        let deadline = head.deadline().into_iter().chain(context.and_then(|context| context.deadline())).min();
        Self { priority: Origin::of((priority, head.is_guaranteed())), deadline }
    }
}

impl Merger {
    pub(in crate::layers::degrade) fn role(&self, read: &Arc<Read>, head: &Head<'_>) -> Role {
        if head.method() != Method::GET || !takes_a_copy(head.headers()) {
            return Role::Alone;
        }
        self.join(read, Standing::of(head), head.headers(), None)
    }

    /// Without `vary`, it goes by that of the last good reply. This only sorts requests into flights: each follower is
    /// checked against the reply itself.
    pub(super) fn join(
        &self,
        read: &Arc<Read>,
        standing: Standing,
        request: &HeaderMap,
        vary: Option<&[HeaderName]>,
    ) -> Role {
        let (target, now) = (&read.fetch.target, Instant::now());
        let lead = |id, progress| {
            Role::Leader(Leader::new(self.flights.clone(), read.clone(), id, progress, standing.deadline.is_some()))
        };
        if self.flights.is_unshareable(&target.view, now) {
            return lead(None, watch::Sender::default());
        }
        let variant = match vary {
            Some(vary) => variant_id(vary, request),
            None => variant_id(read.cache.view(target).as_ref().map_or(&[], |(_, view)| &view.vary), request),
        };
        let id = IdWriter::new("flight").part(&target.view).part(&standing.priority.0.to_le_bytes());
        let id = id.part(&variant).finish();
        let mut shard = self.flights.lock(&id);
        // Whoever comes after a write may be the writer, and a call that began before it may not show it.
        let is_open = |flight: &&mut Flight| {
            now < flight.open_until
                && !read.cache.is_outdated(&flight.fetch)
                && read.user.is_none_or(|user| !self.flights.has_written_since(user, flight.fetch.serial))
        };
        if let Some(flight) = shard.get_mut(&id).filter(is_open) {
            flight.is_followed = true;
            return Seat::take(&self.flights, flight, self.max_followers).map_or(Role::Alone, Role::Follower);
        }
        let (sender, progress) = watch::channel(Progress::default());
        let open_until = after(now, self.max_wait);
        shard.insert(id, Flight { fetch: read.fetch, open_until, progress, is_followed: false });
        lead(Some(id), sender)
    }
}

/// Whether the request asks for the whole resource, and takes a reply that was made for another.
fn takes_a_copy(request: &HeaderMap) -> bool {
    !request.keys().any(|name| name == RANGE || name == UPGRADE || name.as_str().starts_with("if-"))
        && !cache_rules::forbids_storing(request)
        && cache_rules::accepts(request, Nanos::ZERO, Nanos::CENTURY)
}
