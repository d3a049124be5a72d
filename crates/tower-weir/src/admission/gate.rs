//! What a layer writes: its decision, and what it does with the reply.

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Extensions, HeaderMap};

use super::common::{Common, Enforcement, Mode};
use crate::base::clock::Now;
use crate::request::chain;
use crate::request::key::Keying;
use crate::request::protocol::{Later, Protocol, Refusal, ReplyOutcome, Report, WholeReply};
use crate::request::rejection::Reason;

/// A decision that takes time. Only requests that wait pay for the box.
pub(crate) type Waiting<T> = Pin<Box<dyn Future<Output = Result<Option<T>, Refusal>> + Send>>;

pub enum Verdict<T> {
    /// Without a permit when the layer need not hear of the request again.
    Go(Option<T>),
    Wait(Waiting<T>),
    No(Refusal),
}

impl<T> Verdict<T> {
    pub(crate) fn no(refusal: impl Into<Refusal>) -> Self {
        Self::No(refusal.into())
    }
}

/// What becomes of a permit once it has heard the response's head.
pub enum Stay {
    No,
    ForBody,
    /// It is released, and this reply replaces the one that it heard, if it comes.
    Substitute(Later<WholeReply>),
}

pub enum BodyEnd<'a> {
    Complete,
    Trailers(&'a HeaderMap),
    Broken,
}

/// The part of a gate that does not depend on its protocol.
pub trait Handle: Send + Sync + 'static {
    fn common(&self) -> &Common;

    /// Lets every queued request go.
    fn release_waiters(&self) {}

    /// From now on, forgets idle keys only when it needs their room.
    fn stop_tidying(&self) {}

    fn set_enforcement(&self, enforcement: Enforcement) {
        self.common().set_enforcement(enforcement);
        self.release_unless_enforcing();
    }

    fn release_unless_enforcing(&self) {
        if self.common().enforcement() != Enforcement::Enforce {
            self.release_waiters();
        }
    }
}

/// One layer's state. The methods are in the order in which a request meets them.
pub trait Gate<P: Protocol>: Handle {
    /// What the gate keeps of one request. It holds no `Arc` of the gate, so it must go back through `release`.
    type Permit: Send + Sync + 'static;

    /// The keys by which refusals are counted.
    fn keying(&self) -> Option<&Keying<P>> {
        None
    }

    /// Admits the usual request, and writes its permit in place, since moving a value that has just been written stalls
    /// the CPU. False has changed nothing, and leaves the request to `admit`.
    fn admit_usual(&self, _head: &P::Head<'_>, _mode: Mode, _now: &Now, _permit: &mut Option<Self::Permit>) -> bool {
        false
    }

    /// In shadow, "no" is only noted, and the gate must not queue the request.
    fn admit(&self, head: &P::Head<'_>, mode: Mode, now: &Now) -> Verdict<Self::Permit>;

    /// Takes the place of `admit` while the layer is off.
    fn watch(&self, _head: &P::Head<'_>) -> Option<Self::Permit> {
        None
    }

    /// The permit of a request that passes only because the layer is in shadow.
    fn overrule(&self, _head: &P::Head<'_>) -> Option<Self::Permit> {
        None
    }

    /// Reads what it will need of the request to judge the reply. True if the gate may `interrupt` it.
    fn begin(&self, _permit: &mut Self::Permit, _head: &P::Head<'_>) -> bool {
        false
    }

    /// Writes into the request before it goes further in.
    fn label(&self, _permit: &Self::Permit, _extensions: &mut Extensions) {}

    fn edit_headers(&self, _permit: &Self::Permit, _request: &mut HeaderMap) {}

    /// The context that is current while anything further in runs.
    #[inline(always)]
    fn context(_permit: &Self::Permit) -> Option<&chain::Context> {
        None
    }

    /// Ends a request that is taking too long further in.
    fn interrupt(&self, _permit: &mut Self::Permit, _cx: &mut Context<'_>) -> Poll<Refusal> {
        Poll::Pending
    }

    /// Refuses a request that the inner service kept waiting, which counts against that service.
    fn give_up(&self, permit: &mut Self::Permit, reason: Reason) -> Refusal {
        self.hear(permit, &Report { outcome: ReplyOutcome::of_reason(reason), reply: None }, &Now::default());
        reason.into()
    }

    /// Whether the reply matters. If not, the permit is just released.
    fn listens(&self, _permit: &Self::Permit) -> bool {
        true
    }

    /// Hears the response's head, and the status at the end of a gRPC body that the permit stayed for.
    fn hear(&self, _permit: &mut Self::Permit, _report: &Report<'_, P>, _now: &Now) -> Stay {
        Stay::No
    }

    /// Writes into the response.
    fn decorate(&self, _permit: &mut Self::Permit, _headers: &mut HeaderMap) {}

    fn hear_data(&self, _permit: &mut Self::Permit, _data: &Bytes) {}

    /// A body that is dropped halfway has no end.
    fn hear_end(&self, _permit: &mut Self::Permit, _end: &BodyEnd<'_>) {}

    /// Called once for every permit. One that has heard nothing was cancelled.
    fn release(&self, _permit: &mut Self::Permit, _now: &Now) {}
}

/// One step of a request's passage, for a gate of any type. A closure cannot be generic, so each is a struct.
pub trait Visit<P: Protocol> {
    type Output;

    fn visit<G: Gate<P>>(self, gate: &G, permit: &mut Option<G::Permit>) -> Self::Output;
}

/// A public layer type: its gates, numbered from the outermost.
pub trait Gates: Clone + Send + Sync + 'static {
    type Protocol: Protocol<Built = Self::Built>;
    type Built: Protocol;
    /// Room for a permit of each gate.
    type Permits: Default + Send + Sync + 'static;

    fn count(&self) -> usize;

    fn common(&self, index: usize) -> &Common;

    fn context(permits: &Self::Permits) -> Option<&chain::Context>;

    fn visit<V: Visit<Self::Built>>(&self, index: usize, permits: &mut Self::Permits, visit: V) -> V::Output;
}

/// A layer type with a single gate.
pub trait OneGate: Clone + Send + Sync + 'static {
    type Protocol: Protocol;
    type Gate: Gate<<Self::Protocol as Protocol>::Built>;

    fn gate(&self) -> &Self::Gate;
}

impl<L: OneGate> Gates for L {
    type Protocol = L::Protocol;
    type Built = <L::Protocol as Protocol>::Built;
    /// A permit is dropped when it is released, so the request's future need not look for one.
    type Permits = ManuallyDrop<Option<<L::Gate as Gate<Self::Built>>::Permit>>;

    #[inline(always)]
    fn count(&self) -> usize {
        1
    }

    #[inline(always)]
    fn common(&self, _: usize) -> &Common {
        self.gate().common()
    }

    #[inline(always)]
    fn context(permit: &Self::Permits) -> Option<&chain::Context> {
        permit.as_ref().and_then(L::Gate::context)
    }

    #[inline(always)]
    fn visit<V: Visit<Self::Built>>(&self, _: usize, permit: &mut Self::Permits, visit: V) -> V::Output {
        visit.visit(self.gate(), permit)
    }
}
