//! What Degrade keeps of one request.

use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::StatusCode;
use sync_wrapper::SyncWrapper;
use tokio::time::{Sleep, sleep};

use super::fallbacks::Fallbacks;
use super::head_snapshot::HeadSnapshot;
use super::merge::Leader;
use super::read::Read;
use super::recorder::Recorder;
use super::substitute::Cause;
use super::target::Write;
use crate::admission::Mode;
use crate::base::clock::Nanos;
use crate::request::key::Origin;
use crate::request::protocol::{Blame, Caller, Flavor, Later, Refusal, ReplyOutcome, WholeReply};
use crate::request::rejection::Reason;

/// What it takes to answer in the backend's place.
pub struct Failover {
    /// `None` when there is nothing to offer and nothing to keep.
    pub(super) head: Option<Box<HeadSnapshot>>,
    pub(super) extras: Option<Box<Extras>>,
    pub(super) caller: Caller,
    pub(super) flavor: Flavor,
    pub(super) mode: Mode,
    /// Whether shadow has counted it.
    pub(super) is_counted: bool,
}

/// What only a cache or a time budget needs.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) cache_use: Option<CacheUse>,
    pub(super) recorder: Option<Box<Recorder>>,
    /// Until the response's head.
    pub(super) leader: Option<Box<Leader>>,
    /// The user who sends this write, if reads are merged.
    pub(super) writer: Option<Origin>,
    pub(super) budget: Option<Pin<Box<Sleep>>>,
    /// Sought since the budget ran out.
    pub(super) substitute: Option<SyncWrapper<Later<WholeReply>>>,
}

/// What a request has to do with the cache.
pub(super) enum CacheUse {
    Read(Arc<Read>),
    Write(Box<Write>),
}

impl CacheUse {
    pub(super) fn as_read(&self) -> Option<&Arc<Read>> {
        if let Self::Read(read) = self { Some(read) } else { None }
    }
}

impl Extras {
    #[inline(never)]
    pub(super) fn new(cache_use: Option<CacheUse>, budget: Option<Nanos>) -> Box<Self> {
        Box::new(Self { cache_use, budget: budget.map(|budget| Box::pin(sleep(budget.into()))), ..Self::default() })
    }
}

impl Failover {
    /// It never steps in, and only keeps the cache true.
    pub(super) fn watching(cache_use: Option<CacheUse>) -> Self {
        Self {
            head: None,
            extras: Some(Extras::new(cache_use, None)),
            caller: Caller::default(),
            flavor: Flavor::Http,
            mode: Mode::Shadow,
            is_counted: false,
        }
    }

    pub(super) fn read(&self) -> Option<&Arc<Read>> {
        self.extras.as_ref()?.cache_use.as_ref()?.as_read()
    }

    pub(super) fn recorder(&mut self) -> Option<&mut Recorder> {
        self.extras.as_mut()?.recorder.as_deref_mut()
    }

    pub(super) fn take_leader(&mut self) -> Option<Box<Leader>> {
        self.extras.as_mut()?.leader.take()
    }

    /// A caller who is over a limit, or has sent a bad request, must hear so.
    #[inline(never)]
    pub(super) fn cause(&self, outcome: ReplyOutcome) -> Option<Cause> {
        self.head.as_ref()?;
        match self.caller.review(outcome) {
            ReplyOutcome::Failure(Blame::Quota | Blame::Request | Blame::Upload) => None,
            ReplyOutcome::Failure(_) => Some(Cause::Failure),
            ReplyOutcome::Refused(reason) if reason.status() >= StatusCode::INTERNAL_SERVER_ERROR => {
                Some(Cause::Refused(reason))
            }
            _ => None,
        }
    }

    /// A slow backend may yet give a reply to keep, or a failure to cover, so the head stays.
    pub(super) fn substitute(&mut self, fallbacks: &Fallbacks, cause: Cause) -> Option<Later<WholeReply>> {
        if let Some(sought) = self.extras.as_mut().and_then(|extras| extras.substitute.take()) {
            return Some(sought.into_inner());
        }
        let head = self.head.as_ref()?.to_parts();
        fallbacks.substitute(&(&head).into(), self.flavor, self.read().map(Arc::as_ref), cause)
    }

    /// Ready once the time budget has run out and a substitute has really come, since the fallback may decline.
    pub(super) fn poll_budget(
        &mut self,
        cx: &mut Context<'_>,
        step_in: impl FnOnce(&mut Self) -> Option<Later<WholeReply>>,
    ) -> Poll<Refusal> {
        if let Some(budget) = self.extras.as_mut().and_then(|extras| extras.budget.as_mut()) {
            ready!(budget.as_mut().poll(cx));
            let substitute = step_in(self).map(SyncWrapper::new);
            let extras = self.extras.get_or_insert_default();
            (extras.budget, extras.substitute) = (None, substitute);
        }
        let Some(extras) = &mut self.extras else { return Poll::Pending };
        let reply = ready!(extras.substitute.as_mut().map_or(Poll::Pending, |later| later.get_mut().as_mut().poll(cx)));
        extras.substitute = None;
        reply.map_or(Poll::Pending, |reply| Poll::Ready(answer_with(reply)))
    }
}

/// Ends a request at this layer, with a reply that is at hand.
pub(super) fn answer_with(reply: WholeReply) -> Refusal {
    Refusal { substitute: Some(Box::pin(ready(Some(reply)))), ..Reason::TimedOut.into() }
}
