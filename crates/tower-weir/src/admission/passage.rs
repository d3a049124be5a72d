//! One request's way through a layer's gates: inwards to the service, and outwards with the answer.

use std::marker::PhantomData;
use std::ops::Range;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Response;
use http::request::Parts;

use super::entry::{Decision, Enter, Entry, GiveUp, Holding, Interrupt, Resume};
use super::exit::{BodyDropped, Hear, Heard, Release};
use super::gate::{Gates, Stay, Visit};
use crate::base::clock::Now;
use crate::request::chain::Scope;
use crate::request::protocol::{Flavor, Head, Later, Protocol, Reads, Refusal, ReplyOutcome, WholeReply};
use crate::request::rejection::Rejection;

/// A refusal in the form that the caller gets.
pub(super) type Rendered = Result<Response<Bytes>, Rejection>;

/// Why a request does not go on now.
pub(super) enum Halt {
    Waits(Decision),
    Refused(Box<Refusal>),
}

/// What a refusal needs of the request, for when the request itself is gone.
struct Recollection {
    flavor: Flavor,
    /// Only if a gate has a refusal hook.
    head: Option<Parts>,
}

/// The permits that a request holds. Dropping it releases them, innermost first.
pub struct Passage<L: Gates> {
    /// Cloned once the request holds a permit or waits.
    layer: Option<L>,
    permits: L::Permits,
    recollection: Option<Box<Recollection>>,
    /// How many gates have let the request in and have yet to hear its answer.
    depth: u32,
    /// Whether a permit stays for the body, and whether that body will end with a gRPC status.
    stays: bool,
    pub(super) awaits_status: bool,
}

impl<L: Gates> Default for Passage<L> {
    #[inline(always)]
    fn default() -> Self {
        let permits = L::Permits::default();
        Self { layer: None, permits, recollection: None, depth: 0, stays: false, awaits_status: false }
    }
}

impl<L: Gates> Passage<L> {
    pub(super) fn layer(&self) -> Option<&L> {
        self.layer.as_ref()
    }

    #[inline(always)]
    pub(super) fn hold(&mut self, layer: &L) {
        self.layer.get_or_insert_with(|| layer.clone());
    }

    /// Makes the request's context current, if it has one, for as long as the result lives.
    #[inline(always)]
    pub(super) fn enter_context(&self) -> Option<Scope> {
        L::context(&self.permits).map(|context| context.enter())
    }

    /// Goes through the remaining gates, as far as they let it.
    #[inline(always)]
    pub(super) fn enter<Req>(&mut self, layer: &L, request: &mut Req) -> Result<(), Halt>
    where
        L::Protocol: Reads<Req>,
    {
        let now = &Now::default();
        for index in self.depth as usize..layer.count() {
            let enter = Enter { request, now, protocol: PhantomData::<L::Protocol> };
            let entry = layer.visit(index, &mut self.permits, enter);
            self.pass(layer, index, request, entry)?;
        }
        Ok(())
    }

    /// Goes on once the gate that it waits at has decided.
    pub(super) fn resume<Req>(
        &mut self,
        layer: &L,
        request: &mut Req,
        decision: &mut Decision,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Halt>>
    where
        L::Protocol: Reads<Req>,
    {
        let (index, protocol) = (self.depth as usize, PhantomData::<L::Protocol>);
        let entry = ready!(layer.visit(index, &mut self.permits, Resume { request, decision, cx, protocol }));
        self.pass(layer, index, request, entry)?;
        Poll::Ready(self.enter(layer, request))
    }

    #[inline(always)]
    fn pass<Req>(&mut self, layer: &L, index: usize, request: &Req, entry: Entry) -> Result<(), Halt>
    where
        L::Protocol: Reads<Req>,
    {
        match entry {
            Entry::Through(Holding::Nothing) => {}
            Entry::Through(Holding::Permit) => self.hold(layer),
            Entry::Through(Holding::TimedPermit) => self.remember(layer, request),
            Entry::Waits(decision) => return Err(Halt::Waits(decision)),
            Entry::Refused(refusal) => return Err(Halt::Refused(refusal)),
        }
        self.depth = index as u32 + 1;
        // The innermost gate has admitted a request only once the inner service takes it.
        if index + 1 < layer.count() {
            layer.common(index).counters.admitted();
        }
        Ok(())
    }

    /// Prepares for a refusal that comes when the request is gone.
    #[inline(never)]
    pub(super) fn remember<Req>(&mut self, layer: &L, request: &Req)
    where
        L::Protocol: Reads<Req>,
    {
        self.hold(layer);
        let has_hook = (0..layer.count()).any(|index| layer.common(index).has_hook());
        let recollect = |head: Head<'_>| (Flavor::of(head.headers()), has_hook.then(|| head.to_parts()));
        let (flavor, head) = L::Protocol::read_http(request, recollect).unwrap_or((Flavor::Http, None));
        self.recollection = Some(Box::new(Recollection { flavor, head }));
    }

    #[inline]
    pub(super) fn may_be_interrupted(&self) -> bool {
        self.recollection.is_some()
    }

    /// The refusal of the innermost gate that will wait no longer. The request is then back at that gate.
    pub(super) fn poll_interrupted(&mut self, cx: &mut Context<'_>) -> Poll<Refusal> {
        let (Some(layer), Some(_)) = (&self.layer, &self.recollection) else { return Poll::Pending };
        for index in (0..self.depth).rev() {
            if let Poll::Ready(refusal) = layer.visit(index as usize, &mut self.permits, Interrupt(cx)) {
                self.depth = index;
                return Poll::Ready(refusal);
            }
        }
        Poll::Pending
    }

    /// The innermost gate's refusal, when the inner service never became ready.
    pub(super) fn give_up(&mut self, layer: &L) -> Refusal {
        self.depth -= 1;
        layer.visit(self.depth as usize, &mut self.permits, GiveUp)
    }

    /// Releases the permits of the gate that the request is at, and of those further in.
    pub(super) fn turn_back(&mut self) {
        self.release(self.depth as usize..usize::MAX);
        self.stays = false;
    }

    /// Counts a refusal by the gate that the request is at, and puts it in the caller's protocol.
    pub(super) fn render<Req>(&self, layer: &L, refusal: Refusal, request: Option<&Req>) -> Rendered
    where
        L::Protocol: Reads<Req>,
    {
        let (common, kept) = (layer.common(self.depth as usize), self.recollection.as_deref());
        let render = |head: Option<Head<'_>>| {
            let flavor = head.map(|head| Flavor::of(head.headers())).or(kept.map(|kept| kept.flavor));
            common.refuse::<L::Protocol>(refusal, flavor.unwrap_or(Flavor::Http), head)
        };
        match request {
            Some(request) => L::Protocol::read(request, |head| render(L::Built::as_http(head))),
            None => render(kept.and_then(|kept| kept.head.as_ref()).map(Head::from)),
        }
    }

    /// For a substitute from the gate that the request is at.
    pub(super) fn replace_answer(&mut self, layer: &L, is_merged: bool) {
        self.turn_back();
        let counters = &layer.common(self.depth as usize).counters;
        if is_merged { counters.merged() } else { counters.degraded() }
    }

    /// Tells the gates the answer, innermost first. It stops at one that has a substitute on its way.
    #[inline(always)]
    pub(super) fn leave(&mut self, heard: &mut (impl Heard<L::Built> + ?Sized)) -> Option<Later<WholeReply>> {
        let (layer, outcome, now) = (self.layer.as_ref()?, &mut None, &Now::default());
        for index in (0..(self.depth as usize).min(layer.count())).rev() {
            match layer.visit(index, &mut self.permits, Hear { heard, outcome, now }) {
                Stay::No => {}
                Stay::ForBody => {
                    self.stays = true;
                    self.awaits_status = *outcome == Some(ReplyOutcome::StatusToCome);
                }
                Stay::Substitute(substitute) => {
                    self.depth = index as u32;
                    return Some(substitute);
                }
            }
        }
        if !self.stays {
            self.layer = None;
        }
        None
    }

    #[inline(always)]
    pub(super) fn take_for_body(&mut self) -> Option<Box<Self>> {
        self.stays.then(|| self.boxed())
    }

    #[inline(never)]
    fn boxed(&mut self) -> Box<Self> {
        Box::new(std::mem::take(self))
    }

    /// Visits every gate, innermost first.
    pub(super) fn tell(&mut self, visit: impl Visit<L::Built> + Copy) {
        if let Some(layer) = &self.layer {
            (0..layer.count()).rev().for_each(|index| _ = layer.visit(index, &mut self.permits, visit));
        }
    }

    #[inline(never)]
    fn release(&mut self, gates: Range<usize>) {
        /// Goes on with the rest if a user's listener panics.
        struct Rest<'a, L: Gates>(&'a mut Passage<L>, Range<usize>);

        impl<L: Gates> Drop for Rest<'_, L> {
            fn drop(&mut self) {
                if !self.1.is_empty() {
                    self.0.release(self.1.clone());
                }
            }
        }

        if std::mem::take(&mut self.awaits_status) {
            self.tell(BodyDropped);
        }
        let (end, now) = (gates.end.min(self.layer.as_ref().map_or(0, L::count)), Now::default());
        let rest = &mut Rest(self, gates.start..end);
        while let Some((index, layer)) = rest.1.next_back().zip(rest.0.layer.as_ref()) {
            layer.visit(index, &mut rest.0.permits, Release(&now));
        }
    }
}

impl<L: Gates> Drop for Passage<L> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.layer.is_some() {
            self.release(0..usize::MAX);
        }
    }
}
