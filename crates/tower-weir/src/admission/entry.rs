//! The steps at one gate, until the inner service answers.

use std::any::Any;
use std::marker::PhantomData;
use std::task::{Context, Poll, ready};

use tokio::time::Instant;

use super::common::Mode;
use super::gate::{Gate, Verdict, Visit, Waiting};
use crate::base::clock::Now;
use crate::request::protocol::{Protocol, Reads, Refusal};
use crate::request::rejection::Reason;

/// A gate's [`Waiting`] and when it began, with the permit's type erased.
pub(super) type Decision = Box<dyn Any + Send>;

pub(super) enum Entry {
    Through(Holding),
    Waits(Decision),
    Refused(Box<Refusal>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holding {
    Nothing,
    Permit,
    /// A permit whose gate may interrupt the request.
    TimedPermit,
}

/// Asks the gate.
pub(super) struct Enter<'a, P, Req> {
    pub(super) request: &'a mut Req,
    pub(super) now: &'a Now,
    pub(super) protocol: PhantomData<P>,
}

impl<P: Reads<Req>, Req> Visit<P::Built> for Enter<'_, P, Req> {
    type Output = Entry;

    #[inline(always)]
    fn visit<G: Gate<P::Built>>(self, gate: &G, permit: &mut Option<G::Permit>) -> Entry {
        let (Self { request, now, .. }, mode) = (self, gate.common().mode());
        let is_usual = P::read(
            request,
            #[inline(always)]
            |head| match mode {
                Some(mode) => gate.admit_usual(head, mode, now, permit),
                None => false,
            },
        );
        if is_usual { go::<P, _, _>(gate, request, permit) } else { ask::<P, _, _>(gate, request, mode, now, permit) }
    }
}

#[inline(never)]
fn ask<P: Reads<Req>, G: Gate<P::Built>, Req>(
    gate: &G,
    request: &mut Req,
    mode: Option<Mode>,
    now: &Now,
    permit: &mut Option<G::Permit>,
) -> Entry {
    *permit = match mode.map(|mode| P::read(request, |head| gate.admit(head, mode, now))) {
        Some(Verdict::Go(granted)) => granted,
        Some(Verdict::Wait(decision)) => return wait::<P, _, _>(request, decision),
        Some(Verdict::No(refusal)) => return refuse::<P, _, _>(gate, request, refusal, mode, permit),
        None => P::read(request, |head| gate.watch(head)),
    };
    go::<P, _, _>(gate, request, permit)
}

#[inline(always)]
fn go<P: Reads<Req>, G: Gate<P::Built>, Req>(gate: &G, request: &mut Req, permit: &mut Option<G::Permit>) -> Entry {
    let Some(permit) = permit else { return Entry::Through(Holding::Nothing) };
    let is_timed = P::read(
        request,
        #[inline(always)]
        |head| gate.begin(permit, head),
    );
    if let Some(extensions) = P::extensions_mut(request) {
        gate.label(permit, extensions);
    }
    if let Some(headers) = P::headers_mut(request) {
        gate.edit_headers(permit, headers);
    }
    Entry::Through(if is_timed { Holding::TimedPermit } else { Holding::Permit })
}

#[cold]
fn wait<P: Reads<Req>, T: 'static, Req>(request: &mut Req, decision: Waiting<T>) -> Entry {
    // `grpc-timeout` is relative. Pin it down, or a queue further in would start it afresh.
    let deadline = P::read_http(request, |head| head.deadline()).flatten();
    if let Some((deadline, extensions)) = deadline.zip(P::extensions_mut(request)) {
        extensions.insert(deadline);
    }
    Entry::Waits(Box::new((decision, Instant::now())))
}

#[inline(never)]
fn refuse<P: Reads<Req>, G: Gate<P::Built>, Req>(
    gate: &G,
    request: &mut Req,
    no: Refusal,
    mode: Option<Mode>,
    permit: &mut Option<G::Permit>,
) -> Entry {
    let common = gate.common();
    let refusal = P::read(request, |head| {
        common.refused_keys.note(mode != Some(Mode::Enforce), || gate.keying()?.key(head, &common.name).ok()?);
        if mode == Some(Mode::Enforce) {
            return Some(Box::new(no));
        }
        common.would_refuse(no, P::Built::as_http(head));
        *permit = gate.overrule(head);
        None
    });
    refusal.map_or_else(|| go::<P, _, _>(gate, request, permit), Entry::Refused)
}

/// Polls a decision that the gate could not give at once.
pub(super) struct Resume<'a, 'cx, P, Req> {
    pub(super) request: &'a mut Req,
    pub(super) decision: &'a mut Decision,
    pub(super) cx: &'a mut Context<'cx>,
    pub(super) protocol: PhantomData<P>,
}

impl<P: Reads<Req>, Req> Visit<P::Built> for Resume<'_, '_, P, Req> {
    type Output = Poll<Entry>;

    fn visit<G: Gate<P::Built>>(self, gate: &G, permit: &mut Option<G::Permit>) -> Poll<Entry> {
        let Some((decision, since)) = self.decision.downcast_mut::<(Waiting<G::Permit>, Instant)>() else {
            return Poll::Pending;
        };
        let decided = ready!(decision.as_mut().poll(self.cx));
        gate.common().counters.waited(since.elapsed().into());
        Poll::Ready(match decided {
            Ok(granted) => {
                *permit = granted;
                go::<P, _, _>(gate, self.request, permit)
            }
            Err(refusal) => refuse::<P, _, _>(gate, self.request, refusal, gate.common().mode(), permit),
        })
    }
}

/// Asks whether the gate ends a request that is further in.
pub(super) struct Interrupt<'a, 'cx>(pub(super) &'a mut Context<'cx>);

impl<P: Protocol> Visit<P> for Interrupt<'_, '_> {
    type Output = Poll<Refusal>;

    fn visit<G: Gate<P>>(self, gate: &G, permit: &mut Option<G::Permit>) -> Poll<Refusal> {
        permit.as_mut().map_or(Poll::Pending, |permit| gate.interrupt(permit, self.0))
    }
}

/// Has the gate refuse a request for which the inner service never became ready.
pub(super) struct GiveUp;

impl<P: Protocol> Visit<P> for GiveUp {
    type Output = Refusal;

    fn visit<G: Gate<P>>(self, gate: &G, permit: &mut Option<G::Permit>) -> Refusal {
        permit.as_mut().map_or(Reason::NotReady.into(), |permit| gate.give_up(permit, Reason::NotReady))
    }
}
