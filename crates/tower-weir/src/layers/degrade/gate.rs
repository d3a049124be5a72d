//! When Degrade steps in, and what it learns from the replies that pass.

use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Extensions, HeaderMap, HeaderName, Method};

use super::cache::LastGood;
use super::cache_rules::content_length;
use super::credentials::Credentials;
use super::failover::{CacheUse, Extras, Failover};
use super::fallbacks::Fallbacks;
use super::feature::Feature;
use super::following::follow;
use super::head_snapshot::HeadSnapshot;
use super::merge::{Follower, Leader, Merger, Role};
use super::read::Read;
use super::recorder::Recorder;
use super::substitute::Cause;
use super::target::{Target, Write};
use crate::admission::{BodyEnd, Common, Gate, Handle, Mode, Stay, Verdict};
use crate::base::clock::{Nanos, Now};
use crate::request::chain;
use crate::request::key::{Key, Keying, Origin};
use crate::request::protocol::{
    Caller, Flavor, Head, Later, Protocol, Refusal, Reply, ReplyOutcome, Report, WholeReply,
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
    pub(super) merger: Option<Merger>,
    pub(super) fallbacks: Fallbacks,
    /// The only headers that the fallbacks read, if the user has said so.
    pub(super) fallback_reads: Option<Vec<HeaderName>>,
    pub(super) time_budget: Option<Nanos>,
}

impl<P: Protocol> Handle for State<P> {
    #[inline(always)]
    fn common(&self) -> &Common {
        &self.common
    }

    fn release_waiters(&self) {
        if let Some(merger) = &self.merger {
            merger.flights.release_followers();
        }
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
        let extras =
            (cache_use.is_some() || self.time_budget.is_some()).then(|| Extras::new(cache_use, self.time_budget));
        let caller = Caller::whatever_its_deadline(head);
        let failover = Failover { head: snapshot, extras, caller, flavor, mode, is_counted: false };
        match &self.merger {
            Some(merger) => self.merge(merger, request, head, failover),
            None => Verdict::Go(Some(failover)),
        }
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

    #[inline]
    fn label(&self, failover: &Failover, extensions: &mut Extensions) {
        let is_covered = failover.mode == Mode::Enforce && self.fallbacks.cover(failover.flavor);
        if is_covered && let Some(context) = extensions.get::<chain::Context>() {
            context.notes().has_fallback = true;
        }
    }

    fn interrupt(&self, failover: &mut Failover, cx: &mut Context<'_>) -> Poll<Refusal> {
        failover.poll_budget(cx, |failover| self.step_in(failover, Cause::Slow))
    }

    fn give_up(&self, failover: &mut Failover, reason: Reason) -> Refusal {
        if let Some(mut leader) = failover.take_leader() {
            leader.hear(ReplyOutcome::of_reason(reason), None, None, |_| false);
        }
        Refusal { substitute: self.step_in(failover, Cause::Slow), ..reason.into() }
    }

    #[inline(always)]
    fn hear(&self, failover: &mut Failover, report: &Report<'_, P>, _: &Now) -> Stay {
        if report.outcome == ReplyOutcome::Success && failover.extras.is_none() {
            return Stay::No;
        }
        let reply = report.reply.as_ref().and_then(P::as_http_reply);
        match failover.take_leader() {
            Some(leader) => self.hear_for_followers(failover, leader, report.outcome, reply),
            None => self.hear_for_caller(failover, report.outcome, reply),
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
        if let Some((extras, merger)) = failover.extras.as_ref().zip(self.merger.as_ref()) {
            self.end_write(merger, extras);
        }
    }
}

fn user_hash(user: &Key) -> Option<Origin> {
    (!user.is_none()).then(|| Origin::of(user.encoded()))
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
        Some(CacheUse::Read(Read::begin(cache, head, Target::new(head, &user, rules), user_hash(&user))))
    }

    /// Makes a read the leader of a call, or a follower of one that is under way.
    #[inline(never)]
    fn merge(
        &self,
        merger: &Merger,
        request: &P::Head<'_>,
        head: &Head<'_>,
        mut failover: Failover,
    ) -> Verdict<Failover> {
        let Some(read) = failover.read() else {
            if let Some(extras) = failover.extras.as_mut().filter(|_| !head.method().is_safe()) {
                extras.writer = self.keying.key(request, &self.common.name).ok().flatten().as_ref().and_then(user_hash);
            }
            return Verdict::Go(Some(failover));
        };
        match merger.role(read, head) {
            Role::Follower(seat) if failover.mode == Mode::Enforce => {
                let follower = Follower::new(merger, read, head, seat);
                return Verdict::Wait(Box::pin(follow(follower, failover, self.fallbacks.clone())));
            }
            Role::Follower(_) => self.count_in_shadow(&mut failover),
            Role::Leader(leader) => failover.extras.get_or_insert_default().leader = Some(leader),
            Role::Alone => {}
        }
        Verdict::Go(Some(failover))
    }

    /// Copies what will be needed of the head once the inner service has taken the request. What a reply to be cached
    /// varies on is not known until it comes.
    #[inline(always)]
    fn snapshot(&self, head: &Head<'_>, flavor: Flavor, may_vary: bool) -> Option<Box<HeadSnapshot>> {
        let has_fallback = self.fallbacks.cover(flavor);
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
            let read = cache_use.as_ref().and_then(CacheUse::as_read).map(Arc::as_ref);
            let substitute = self.fallbacks.substitute(head, flavor, read, cause);
            return Verdict::No(Refusal { substitute, ..Reason::SwitchedOff.into() });
        }
        match self.fallbacks.cover(flavor) {
            true => self.common.counters.would_refuse(),
            false => self.common.would_refuse(Reason::SwitchedOff.into(), Some(*head)),
        }
        Verdict::Go(Some(Failover::watching(cache_use)))
    }

    #[cold]
    fn step_in(&self, failover: &mut Failover, cause: Cause) -> Option<Later<WholeReply>> {
        if failover.mode == Mode::Enforce {
            return failover.substitute(&self.fallbacks, cause);
        }
        if failover.head.is_some() {
            self.count_in_shadow(failover);
        }
        None
    }

    fn count_in_shadow(&self, failover: &mut Failover) {
        if !std::mem::replace(&mut failover.is_counted, true) {
            self.common.counters.would_refuse();
        }
    }

    #[inline(always)]
    fn hear_for_caller(&self, failover: &mut Failover, outcome: ReplyOutcome, reply: Option<Reply<'_>>) -> Stay {
        match failover.cause(outcome) {
            Some(cause) => self.step_in(failover, cause).map_or(Stay::No, Stay::Substitute),
            None => self.learn(failover, reply),
        }
    }

    /// The leader stays with the body, if the followers may have it and its own caller is going to read it.
    #[inline(never)]
    fn hear_for_followers(
        &self,
        failover: &mut Failover,
        mut leader: Box<Leader>,
        outcome: ReplyOutcome,
        reply: Option<Reply<'_>>,
    ) -> Stay {
        let issues_credentials = |headers: &HeaderMap| self.credentials.in_reply(headers).next().is_some();
        let copy = leader.hear(failover.caller.review(outcome), reply, failover.head.as_deref(), issues_credentials);
        let stay = self.hear_for_caller(failover, outcome, reply);
        let Some(copy) = copy.filter(|_| !matches!(stay, Stay::Substitute(_))) else { return stay };
        let length = reply.and_then(|reply| content_length(reply.headers()?));
        let recorder = &mut failover.extras.get_or_insert_default().recorder;
        recorder.get_or_insert_with(|| Recorder::new(leader.read.clone(), None, copy, length)).share_through(leader);
        Stay::ForBody
    }

    /// Closes the calls that may not show a write: all of its user's, and those for its URI.
    #[inline(never)]
    fn end_write(&self, merger: &Merger, extras: &Extras) {
        let Some(cache) = &self.cache else { return };
        if let Some(user) = extras.writer {
            merger.flights.note_write(user, cache.next_serial());
        }
        // It is still here if it failed or was cancelled, and may have been carried out all the same.
        if let Some(CacheUse::Write(write)) = &extras.cache_use {
            write.changed_resources(&HeaderMap::new()).for_each(|resource| cache.outdate(&resource));
        }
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
                    to_record.map(|(id, stored)| Recorder::new(read, Some(id), stored, content_length(headers)));
            }
            Some(CacheUse::Write(write)) if status.is_success() || status.is_redirection() => {
                write.changed_resources(headers).for_each(|resource| cache.invalidate(&resource));
            }
            Some(write) if status.is_server_error() => extras.cache_use = Some(write),
            _ => {}
        }
        if let Some(head) = head {
            head.recycle();
        }
        if extras.recorder.is_some() { Stay::ForBody } else { Stay::No }
    }
}
