//! The steps at one gate, from the response's head to the end of its body.

use bytes::Bytes;
use http::HeaderMap;

use super::gate::{BodyEnd, Gate, Stay, Visit};
use crate::base::clock::Now;
use crate::request::protocol::{Blame, HttpServer, Protocol, Reply, ReplyOutcome, Report};

/// What the gates see of a response or an error.
pub trait Heard<P: Protocol> {
    fn reply(&self) -> Option<P::Reply<'_>>;

    fn judge(&self) -> ReplyOutcome;

    fn headers_mut(&mut self) -> Option<&mut HeaderMap> {
        None
    }

    /// Nobody polls a body that is over before it starts, so the head is then its end.
    fn has_body(&self) -> bool {
        false
    }
}

/// Tells the gate the head, and releases its permit unless that stays for the body.
pub(super) struct Hear<'a, H: ?Sized> {
    pub(super) heard: &'a mut H,
    /// Judged for the first gate that listens.
    pub(super) outcome: &'a mut Option<ReplyOutcome>,
    pub(super) now: &'a Now,
}

impl<P: Protocol, H: Heard<P> + ?Sized> Visit<P> for Hear<'_, H> {
    type Output = Stay;

    #[inline(always)]
    fn visit<G: Gate<P>>(self, gate: &G, place: &mut Option<G::Permit>) -> Stay {
        let (Self { heard, outcome, now }, Some(permit)) = (self, &mut *place) else { return Stay::No };
        let mut stay = Stay::No;
        if gate.listens(permit) {
            let outcome = *outcome.get_or_insert_with(|| heard.judge());
            stay = gate.hear(permit, &Report { outcome, reply: heard.reply() }, now);
            if let Some(headers) = heard.headers_mut() {
                gate.decorate(permit, headers);
            }
            if matches!(stay, Stay::ForBody) {
                if !heard.has_body() {
                    end_at_head(gate, place, outcome, now);
                    return Stay::No;
                }
                return stay;
            }
        }
        Release(now).visit(gate, place);
        stay
    }
}

#[cold]
fn end_at_head<P: Protocol, G: Gate<P>>(gate: &G, place: &mut Option<G::Permit>, head: ReplyOutcome, now: &Now) {
    if let Some(permit) = place {
        if head == ReplyOutcome::StatusToCome {
            gate.hear(permit, &Report { outcome: ReplyOutcome::Failure(Blame::Backend), reply: None }, now);
        }
        gate.hear_end(permit, &BodyEnd::Complete);
    }
    Release(now).visit(gate, place);
}

pub(super) struct Release<'a>(pub(super) &'a Now);

impl<P: Protocol> Visit<P> for Release<'_> {
    type Output = ();

    #[inline(always)]
    fn visit<G: Gate<P>>(self, gate: &G, place: &mut Option<G::Permit>) {
        /// Empties the place even if a user's listener panics, so that nothing is released twice.
        struct Emptied<'a, T>(&'a mut Option<T>);

        impl<T> Drop for Emptied<'_, T> {
            #[inline(always)]
            fn drop(&mut self) {
                *self.0 = None;
            }
        }

        if place.is_some()
            && let Emptied(Some(permit)) = &mut Emptied(place)
        {
            gate.release(permit, self.0);
        }
    }
}

/// What a permit that has stayed hears of the body.
#[derive(Clone, Copy)]
pub(super) enum BodyEvent<'a> {
    Data(&'a Bytes),
    /// The gRPC status, with the trailers that hold it.
    Status(ReplyOutcome, Option<Reply<'a>>),
    End(&'a BodyEnd<'a>),
}

impl Visit<HttpServer> for BodyEvent<'_> {
    type Output = ();

    fn visit<G: Gate<HttpServer>>(self, gate: &G, permit: &mut Option<G::Permit>) {
        let Some(permit) = permit else { return };
        match self {
            Self::Data(data) => gate.hear_data(permit, data),
            Self::Status(outcome, reply) => _ = gate.hear(permit, &Report { outcome, reply }, &Now::default()),
            Self::End(end) => gate.hear_end(permit, end),
        }
    }
}

/// A gRPC body that is dropped before its status. hyper and clients drop good bodies without reading them to the end.
#[derive(Clone, Copy)]
pub(super) struct BodyDropped;

impl<P: Protocol> Visit<P> for BodyDropped {
    type Output = ();

    fn visit<G: Gate<P>>(self, gate: &G, permit: &mut Option<G::Permit>) {
        let outcome =
            if std::thread::panicking() { ReplyOutcome::Failure(Blame::Backend) } else { ReplyOutcome::Success };
        permit.as_mut().map(|permit| gate.hear(permit, &Report { outcome, reply: None }, &Now::default()));
    }
}
