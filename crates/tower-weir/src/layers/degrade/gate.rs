//! What Degrade keeps of a request, when it steps in, and what it offers in place of the reply.

use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderName, Method, Response, StatusCode};
use sync_wrapper::SyncWrapper;
use tokio::time::{Sleep, sleep};

use super::cache::LastGood;
use super::cache_rules::content_length;
use super::credentials::Credentials;
use super::feature::Feature;
use super::head_snapshot::HeadSnapshot;
use super::read::Read;
use super::recorder::Recorder;
use super::substitute::{Cause, Degraded, Fallback, grpc_reply, within};
use super::target::{Target, Write};
use crate::admission::{BodyEnd, Common, Gate, Handle, Mode, Stay, Verdict};
use crate::base::clock::{Nanos, Now};
use crate::request::key::{Key, Keying, Origin};
use crate::request::protocol::{
    Blame, Caller, Flavor, Head, Later, Protocol, Refusal, Reply, ReplyOutcome, Report, WholeReply,
};
use crate::request::rejection::Reason;

pub struct State<P: Protocol> {
    pub(super) common: Common,
    pub(super) feature: Feature,
    pub(super) cache: Option<Arc<LastGood>>,
    pub(super) keying: Keying<P>,
    pub(super) credentials: Credentials,
    /// The [`Target`] rules of replies for anyone, and of those for one user.
    pub(super) cache_rules: (Origin, Origin),
    pub(super) http_fallback: Option<Fallback<Response<Bytes>>>,
    pub(super) grpc_fallback: Option<Fallback<Bytes>>,
    /// The only headers that the fallbacks read, if the user has said so.
    pub(super) fallback_reads: Option<Vec<HeaderName>>,
    pub(super) time_budget: Option<Nanos>,
}

/// What it takes to answer in the backend's place.
pub struct Failover {
    /// `None` when there is nothing to offer and nothing to keep.
    head: Option<Box<HeadSnapshot>>,
    extras: Option<Box<Extras>>,
    caller: Caller,
    flavor: Flavor,
    mode: Mode,
    /// Whether shadow has counted it.
    is_counted: bool,
}

/// What only a cache or a time budget needs.
#[derive(Default)]
struct Extras {
    cache_use: Option<CacheUse>,
    recorder: Option<Box<Recorder>>,
    budget: Option<Pin<Box<Sleep>>>,
    /// Sought since the budget ran out.
    substitute: Option<SyncWrapper<Later<WholeReply>>>,
}

/// What a request has to do with the cache.
enum CacheUse {
    Read(Arc<Read>),
    Write(Box<Write>),
}

impl<P: Protocol> Handle for State<P> {
    #[inline(always)]
    fn common(&self) -> &Common {
        &self.common
    }
}

impl<P: Protocol> Gate<P> for State<P> {
    type Permit = Failover;

    #[inline(always)]
    fn admit_usual(&self, request: &P::Head<'_>, mode: Mode, _: &Now, failover: &mut Option<Failover>) -> bool {
        let is_usual = self.cache.is_none() && self.time_budget.is_none();
        let Some(head) = &P::as_http(request).filter(|_| is_usual && self.feature.is_plainly_on()) else {
            return false;
        };
        let (flavor, caller) = (Flavor::of(head.headers()), Caller::whatever_its_deadline(head));
        let head = self.snapshot(head, flavor, false);
        failover.get_or_insert_with(|| Failover { head, extras: None, caller, flavor, mode, is_counted: false });
        true
    }

    fn admit(&self, request: &P::Head<'_>, mode: Mode, _: &Now) -> Verdict<Failover> {
        let Some(head) = &P::as_http(request) else { return Verdict::Go(None) };
        let cache_use = self.cache.as_ref().and_then(|cache| self.cache_use(cache, request, head));
        if let Some(cause) = self.feature.off_because(&self.common.name) {
            return self.stand_aside(head, cache_use, cause, mode);
        }
        let flavor = Flavor::of(head.headers());
        let snapshot = self.snapshot(head, flavor, matches!(cache_use, Some(CacheUse::Read(_))));
        let extras = (cache_use.is_some() || self.time_budget.is_some()).then(|| extras(cache_use, self.time_budget));
        let caller = Caller::whatever_its_deadline(head);
        Verdict::Go(Some(Failover { head: snapshot, extras, caller, flavor, mode, is_counted: false }))
    }

    /// Even a layer that is off must see writes, or it would later replay what they replaced.
    #[inline]
    fn watch(&self, request: &P::Head<'_>) -> Option<Failover> {
        let head = P::as_http(request).filter(|head| self.cache.is_some() && !head.method().is_safe())?;
        Some(Failover::watching(Some(CacheUse::Write(Box::new(Write::new(&head))))))
    }

    #[inline]
    fn begin(&self, failover: &mut Failover, _: &P::Head<'_>) -> bool {
        failover.extras.as_ref().is_some_and(|extras| extras.budget.is_some())
    }

    /// The backend goes on until a substitute has really come, since the fallback may decline.
    fn interrupt(&self, failover: &mut Failover, cx: &mut Context<'_>) -> Poll<Refusal> {
        if let Some(budget) = failover.extras.as_mut().and_then(|extras| extras.budget.as_mut()) {
            ready!(budget.as_mut().poll(cx));
            let substitute = self.step_in(failover, Cause::Slow).map(SyncWrapper::new);
            let extras = failover.extras.get_or_insert_default();
            (extras.budget, extras.substitute) = (None, substitute);
        }
        let Some(extras) = &mut failover.extras else { return Poll::Pending };
        let reply = ready!(extras.substitute.as_mut().map_or(Poll::Pending, |later| later.get_mut().as_mut().poll(cx)));
        extras.substitute = None;
        let Some(reply) = reply else { return Poll::Pending };
        Poll::Ready(Refusal { substitute: Some(Box::pin(ready(Some(reply)))), ..Reason::TimedOut.into() })
    }

    fn give_up(&self, failover: &mut Failover, reason: Reason) -> Refusal {
        Refusal { substitute: self.step_in(failover, Cause::Slow), ..reason.into() }
    }

    #[inline(always)]
    fn hear(&self, failover: &mut Failover, report: &Report<'_, P>, _: &Now) -> Stay {
        if report.outcome == ReplyOutcome::Success && failover.extras.is_none() {
            return Stay::No;
        }
        match failover.cause(report.outcome) {
            Some(cause) => self.step_in(failover, cause).map_or(Stay::No, Stay::Substitute),
            None => self.learn(failover, report.reply.as_ref().and_then(P::as_http_reply)),
        }
    }

    fn hear_data(&self, failover: &mut Failover, data: &Bytes) {
        if let Some(recorder) = failover.recorder() {
            recorder.data(data);
        }
    }

    fn hear_end(&self, failover: &mut Failover, end: &BodyEnd<'_>) {
        if let Some(recorder) = failover.recorder() {
            recorder.end(end);
        }
    }

    #[inline(always)]
    fn release(&self, failover: &mut Failover, _: &Now) {
        if let Some(head) = failover.head.take() {
            head.recycle();
        }
    }
}

#[inline(never)]
fn extras(cache_use: Option<CacheUse>, budget: Option<Nanos>) -> Box<Extras> {
    Box::new(Extras { cache_use, budget: budget.map(|budget| Box::pin(sleep(budget.into()))), ..Extras::default() })
}

impl Failover {
    /// It never steps in, and only keeps the cache true.
    fn watching(cache_use: Option<CacheUse>) -> Self {
        let extras = Some(extras(cache_use, None));
        Self {
            head: None,
            extras,
            caller: Caller::default(),
            flavor: Flavor::Http,
            mode: Mode::Shadow,
            is_counted: false,
        }
    }

    fn recorder(&mut self) -> Option<&mut Recorder> {
        self.extras.as_mut()?.recorder.as_deref_mut()
    }

    /// A caller who is over a limit, or has sent a bad request, must hear so.
    #[inline(never)]
    fn cause(&self, outcome: ReplyOutcome) -> Option<Cause> {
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
}

impl<P: Protocol> State<P> {
    #[inline(never)]
    fn cache_use(&self, cache: &Arc<LastGood>, request: &P::Head<'_>, head: &Head<'_>) -> Option<CacheUse> {
        if !head.method().is_safe() {
            return Some(CacheUse::Write(Box::new(Write::new(head))));
        }
        if head.method() != Method::GET && head.method() != Method::HEAD {
            return None;
        }
        let user = self.keying.key(request, &self.common.name).ok()?.unwrap_or(Key::NONE);
        let has_credentials = || {
            cache.warnings.note(&self.common.name, self.credentials.in_request(head.headers()))
                || head.uri().authority().is_some_and(|host| host.as_str().contains('@'))
        };
        if user.is_none() && has_credentials() {
            return None;
        }
        let rules = if user.is_none() { self.cache_rules.0 } else { self.cache_rules.1 };
        Some(CacheUse::Read(Read::begin(cache, head, Target::new(head, &user, rules), !user.is_none())))
    }

    #[inline]
    fn has_fallback(&self, flavor: Flavor) -> bool {
        match flavor {
            Flavor::Http => self.http_fallback.is_some(),
            Flavor::Grpc | Flavor::GrpcWeb => self.grpc_fallback.is_some(),
            Flavor::GrpcWebText => false,
        }
    }

    /// Copies what will be needed of the head once the inner service has taken the request. What a reply to be cached
    /// varies on is not known until it comes.
    #[inline(always)]
    fn snapshot(&self, head: &Head<'_>, flavor: Flavor, may_vary: bool) -> Option<Box<HeadSnapshot>> {
        let has_fallback = self.has_fallback(flavor);
        if !has_fallback && !may_vary {
            return None;
        }
        let mut snapshot = HeadSnapshot::new(head, self.fallback_reads.as_deref().filter(|_| !may_vary));
        if has_fallback && self.fallback_reads.is_none() && !head.extensions().is_empty() {
            snapshot.extensions = head.extensions().clone();
        }
        Some(snapshot)
    }

    #[cold]
    fn stand_aside(&self, head: &Head<'_>, cache_use: Option<CacheUse>, cause: Cause, mode: Mode) -> Verdict<Failover> {
        let flavor = Flavor::of(head.headers());
        if mode == Mode::Enforce {
            let substitute = self.substitute(head, flavor, cache_use.as_ref(), cause);
            return Verdict::No(Refusal { substitute, ..Reason::SwitchedOff.into() });
        }
        match self.has_fallback(flavor) {
            true => self.common.counters.would_refuse(),
            false => self.common.would_refuse(Reason::SwitchedOff.into(), Some(*head)),
        }
        Verdict::Go(Some(Failover::watching(cache_use)))
    }

    /// A slow backend may yet give a reply to keep, or a failure to cover, so the head stays.
    #[cold]
    fn step_in(&self, failover: &mut Failover, cause: Cause) -> Option<Later<WholeReply>> {
        if let Some(sought) = failover.extras.as_mut().and_then(|extras| extras.substitute.take()) {
            return Some(sought.into_inner());
        }
        let head = failover.head.as_ref()?;
        if failover.mode == Mode::Shadow {
            if !std::mem::replace(&mut failover.is_counted, true) {
                self.common.counters.would_refuse();
            }
            return None;
        }
        let cache_use = failover.extras.as_ref().and_then(|extras| extras.cache_use.as_ref());
        self.substitute(&(&head.to_parts()).into(), failover.flavor, cache_use, cause)
    }

    /// The last good reply, or else the fallback's.
    fn substitute(
        &self,
        head: &Head<'_>,
        flavor: Flavor,
        cache_use: Option<&CacheUse>,
        cause: Cause,
    ) -> Option<Later<WholeReply>> {
        if let Some(CacheUse::Read(read)) = cache_use
            && let Some(stale) = read.replay(head.headers())
        {
            return Some(Box::pin(ready(Some(Degraded { cause, is_stale: true }.mark((stale, None))))));
        }
        let (degraded, limit) = (Degraded { cause, is_stale: false }, self.common.ready_timeout);
        Some(match flavor {
            Flavor::Http => {
                let response = self.http_fallback.as_ref()?(head.to_parts(), cause);
                Box::pin(async move { Some(degraded.mark((within(limit, response).await?, None))) })
            }
            Flavor::Grpc | Flavor::GrpcWeb => {
                let message = self.grpc_fallback.as_ref()?(head.to_parts(), cause);
                Box::pin(async move { Some(degraded.mark(grpc_reply(&within(limit, message).await?, flavor)?)) })
            }
            Flavor::GrpcWebText => return None,
        })
    }

    /// Lets the cache learn from a response that is going to the caller.
    #[inline(never)]
    fn learn(&self, failover: &mut Failover, reply: Option<Reply<'_>>) -> Stay {
        let response = reply.and_then(|reply| reply.status().zip(reply.headers()));
        let head = failover.head.take();
        let (Some(cache), Some(extras), Some((status, headers))) = (&self.cache, &mut failover.extras, response) else {
            return Stay::No;
        };
        (extras.budget, extras.substitute) = (None, None);
        match extras.cache_use.take() {
            Some(CacheUse::Read(read)) => {
                let issues_credentials = || cache.warnings.note(&self.common.name, self.credentials.in_reply(headers));
                let to_record = read.learn(head.as_deref(), (status, headers), issues_credentials);
                extras.recorder =
                    to_record.map(|(id, stored)| Recorder::new(read, id, stored, content_length(headers)));
            }
            Some(CacheUse::Write(write)) if status.is_success() || status.is_redirection() => {
                write.changed_resources(headers).for_each(|resource| cache.invalidate(&resource));
            }
            _ => {}
        }
        if let Some(head) = head {
            head.recycle();
        }
        if extras.recorder.is_some() { Stay::ForBody } else { Stay::No }
    }
}
