//! The request that makes the call, and what of its reply is passed on.

use std::sync::Arc;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use tokio::sync::watch;
use tokio::time::Instant;

use super::flights::Flights;
use super::progress::{Failure, Outcome, Progress, Variant};
use crate::base::clock::{Nanos, after};
use crate::layers::degrade::cache_rules;
use crate::layers::degrade::head_snapshot::HeadSnapshot;
use crate::layers::degrade::read::{Read, varying};
use crate::layers::degrade::stored::Stored;
use crate::layers::degrade::substitute::X_DEGRADED;
use crate::layers::degrade::target::EntryId;
use crate::request::protocol::{Blame, Reply, ReplyOutcome};
use crate::request::rejection::{Reason, Rejection};

/// The body comes only as fast as the leader's caller reads it. Followers wait for it as long as the head took, which
/// is what asking again would cost them, and at least this long.
const MIN_BODY_WAIT: Nanos = Nanos::from_millis(500);

/// Dropping it ends the flight.
pub(in crate::layers::degrade) struct Leader {
    flights: Arc<Flights>,
    pub(in crate::layers::degrade) read: Arc<Read>,
    /// Where its flight can be joined.
    listed_as: Option<EntryId>,
    /// Its view is marked unshareable. It has no followers, and only finds out whether the mark is still right.
    is_probe: bool,
    has_deadline: bool,
    progress: watch::Sender<Progress>,
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.close();
    }
}

impl Leader {
    pub(super) fn new(
        flights: Arc<Flights>,
        read: Arc<Read>,
        listed_as: Option<EntryId>,
        progress: watch::Sender<Progress>,
        has_deadline: bool,
    ) -> Box<Self> {
        Box::new(Self { flights, read, listed_as, is_probe: listed_as.is_none(), has_deadline, progress })
    }

    /// Takes no more followers. True if it has had any.
    fn close(&mut self) -> bool {
        let flight = self.listed_as.take().and_then(|id| self.flights.close(&id, self.read.fetch.serial));
        flight.is_some_and(|flight| flight.is_followed) || self.progress.receiver_count() > 0
    }

    /// Tells the followers how the call went. It gives the head of a reply whose body is to be recorded for them.
    pub(in crate::layers::degrade) fn hear(
        &mut self,
        outcome: ReplyOutcome,
        reply: Option<Reply<'_>>,
        request: Option<&HeadSnapshot>,
        issues_credentials: impl FnOnce(&HeaderMap) -> bool,
    ) -> Option<Stored> {
        if !self.close() && !self.is_probe {
            return None;
        }
        // A rejection is more than its bytes: the layers further out read its extension.
        let response = reply.filter(|reply| reply.extension::<Rejection>().is_none());
        let response = response.and_then(|reply| reply.status().zip(reply.headers()));
        let outcome = self.judge(outcome, response);
        let copy = response
            .filter(|_| matches!(outcome, Outcome::Success | Outcome::Failure(Failure::Response { .. })))
            .filter(|(_, headers)| self.may_copy(headers) && !issues_credentials(headers))
            .and_then(|(status, headers)| self.read.admit(status, headers))
            .filter(|(stored, _)| !stored.has_expired(stored.arrived, Nanos::CENTURY));
        let is_success = matches!(outcome, Outcome::Success);
        self.progress.send_modify(|progress| progress.outcome = outcome);
        if copy.is_none() {
            self.cannot_share();
            return None;
        }
        let (stored, vary) = copy.filter(|_| is_success || !self.is_probe)?;
        let request = varying(request, &vary);
        let variant = (!vary.is_empty()).then(|| Arc::new(Variant::new(vary, &request)));
        let body_due = Some(after(Instant::now(), MIN_BODY_WAIT.max(stored.arrived - self.read.began)));
        self.progress.send_modify(|progress| (progress.variant, progress.body_due) = (variant, body_due));
        Some(stored)
    }

    fn judge(&self, outcome: ReplyOutcome, response: Option<(StatusCode, &HeaderMap)>) -> Outcome {
        let blame = match (outcome, response) {
            (ReplyOutcome::Failure(Blame::Deadline), _) if self.has_deadline => return Outcome::Refused,
            (ReplyOutcome::Failure(Blame::Quota | Blame::Request | Blame::Hurry | Blame::Upload), _)
            | (ReplyOutcome::Refused(_), _)
            | (_, Some((StatusCode::TOO_MANY_REQUESTS, _))) => return Outcome::Refused,
            (ReplyOutcome::Failure(blame), _) => blame,
            (ReplyOutcome::Success, Some((status, _))) if cache_rules::is_good(status) => return Outcome::Success,
            _ => return Outcome::Unshareable,
        };
        Outcome::Failure(match response.filter(|(status, _)| status.is_server_error()) {
            Some((status, headers)) => Failure::Response { status, retry_after: headers.get(RETRY_AFTER).cloned() },
            None if matches!(blame, Blame::Timeout | Blame::Deadline) => Failure::Error(Reason::TimedOut),
            None => Failure::Error(Reason::NotReady),
        })
    }

    fn may_copy(&self, headers: &HeaderMap) -> bool {
        let is_stream = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let fits = |length| length <= self.read.cache.limits().max_body_bytes;
        !is_stream && !headers.contains_key(X_DEGRADED) && cache_rules::content_length(headers).is_none_or(fits)
    }

    /// The reply cannot be copied. Followers of a failure still hear that it failed.
    pub(in crate::layers::degrade) fn cannot_share(&self) {
        let is_unshareable = matches!(self.progress.borrow().outcome, Outcome::Success | Outcome::Unshareable);
        if is_unshareable {
            self.flights.mark_unshareable(self.read.fetch.target.view);
            self.progress.send_modify(|progress| progress.outcome = Outcome::Unshareable);
        }
    }

    pub(in crate::layers::degrade) fn share(&self, reply: Arc<Stored>) {
        if self.is_probe && self.progress.borrow().body_due.is_some_and(|due| Instant::now() <= due) {
            self.flights.mark_shareable(&self.read.fetch.target.view);
        }
        self.progress.send_modify(|progress| progress.reply = Some(reply));
    }
}
