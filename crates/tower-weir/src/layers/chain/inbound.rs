//! A server's end of a chain: what it believes of a request, and what it tells the caller.

use std::marker::PhantomData;

use http::{Extensions, HeaderMap, HeaderValue};

use crate::admission::{Common, Gate, Handle, Mode, Stay, Verdict, layer};
use crate::base::clock::{Nanos, Now};
use crate::request::chain::{CUTOFF, Context, Cutoff, NO_RETRY, NO_SHEDDER, Standing};
use crate::request::deadline::Deadline;
use crate::request::priority::Priority;
use crate::request::protocol::{Head, HeadFn, HttpServer, Protocol, ReplyOutcome, Report, grpc};
use crate::stats::{Event, Stats};

layer!(
    /// The server side of a [chain](crate::chain). It reads each request's [`Context`] from a trusted caller, and sends
    /// that caller the service's cut-off.
    ///
    /// This layer makes no admission decisions itself. Mount it once, outside this crate's other layers.
    InboundLayer, Inbound, State
);

pub struct State<P> {
    pub(super) common: Common,
    pub(super) trust: Vec<HeadFn<HttpServer, bool>>,
    pub(super) time_limit: Option<Nanos>,
    pub(super) protocol: PhantomData<fn() -> P>,
}

pub struct Visitor {
    /// `None` while the layer is off.
    context: Option<Context>,
    is_trusted: bool,
    is_enforced: bool,
    has_failed: bool,
}

impl<P: Protocol> Handle for State<P> {
    #[inline(always)]
    fn common(&self) -> &Common {
        &self.common
    }
}

impl<P: Protocol> Gate<P> for State<P> {
    type Permit = Visitor;

    fn admit(&self, head: &P::Head<'_>, mode: Mode, _: &Now) -> Verdict<Visitor> {
        Verdict::Go(P::as_http(head).map(|head| {
            let is_trusted = self.trusts(&head);
            let context = Some(self.context_of(&head, is_trusted, mode));
            Visitor { context, is_trusted, is_enforced: mode == Mode::Enforce, has_failed: false }
        }))
    }

    /// Even a layer that is off must not let a stranger's claims through to a service that trusts this one.
    /// Nor may a trusted caller take the service for a third party, and pause all calls for one user's 429.
    fn watch(&self, head: &P::Head<'_>) -> Option<Visitor> {
        let is_trusted = self.trusts(&P::as_http(head)?);
        Some(Visitor { context: None, is_trusted, is_enforced: false, has_failed: false })
    }

    fn label(&self, visitor: &Visitor, extensions: &mut Extensions) {
        let Some(context) = visitor.context.as_ref().filter(|_| visitor.is_enforced) else { return };
        if context.is_inherited() {
            extensions.insert(context.priority());
        }
        context.deadline().map(|deadline| extensions.insert(deadline));
        extensions.insert(context.clone());
    }

    fn edit_headers(&self, _: &Visitor, headers: &mut HeaderMap) {
        Standing::remove_from(headers);
    }

    #[inline(always)]
    fn context(visitor: &Visitor) -> Option<&Context> {
        visitor.context.as_ref()
    }

    fn hear(&self, visitor: &mut Visitor, report: &Report<'_, P>, _: &Now) -> Stay {
        let status = report.reply.as_ref().and_then(|reply| P::as_http_reply(reply)?.status());
        visitor.has_failed = matches!(report.outcome, ReplyOutcome::Failure(_) | ReplyOutcome::Refused(_))
            || status.is_some_and(|status| status.is_client_error());
        Stay::No
    }

    /// A proxy may be passing on another service's reply, whose headers are not this one's to tell.
    fn decorate(&self, visitor: &mut Visitor, headers: &mut HeaderMap) {
        headers.remove(&CUTOFF);
        headers.remove(&NO_RETRY);
        if !visitor.is_trusted {
            return;
        }
        let notes = visitor.context.as_ref().map(Context::notes);
        let (cutoff, forbids_retry) = notes.map(|notes| (notes.cutoff, notes.forbids_retry)).unwrap_or_default();
        let told = match cutoff {
            None => Ok(HeaderValue::from_static(NO_SHEDDER)),
            Some(Cutoff::NONE) => Ok(HeaderValue::from_static("0")),
            Some(cutoff) => HeaderValue::try_from(cutoff.to_string()),
        };
        _ = told.map(|told| headers.try_insert(&CUTOFF, told));
        if forbids_retry && visitor.has_failed && visitor.is_enforced {
            _ = headers.try_insert(&NO_RETRY, HeaderValue::from_static("1"));
        }
    }
}

impl<P> State<P> {
    fn trusts(&self, head: &Head<'_>) -> bool {
        self.trust.iter().any(|trusts| trusts(head))
    }

    fn context_of(&self, head: &Head<'_>, is_trusted: bool, mode: Mode) -> Context {
        let (claim, headers) = (Standing::read(head.headers()), head.headers());
        let (mut inherited, mut time_left) = (Standing::default(), None);
        if is_trusted {
            time_left = grpc::timeout(headers);
            let is_malformed = claim.as_ref().is_some_and(|claim| claim.is_malformed);
            if is_malformed || (time_left.is_none() && headers.contains_key(&grpc::TIMEOUT)) {
                self.common.counters.count(Event::Malformed);
            }
            inherited = claim.map(|claim| claim.standing).unwrap_or_default();
        } else if claim.is_some() {
            self.common.counters.count(Event::Untrusted);
        }
        // A deadline makes other layers refuse, so a layer in shadow sets none.
        let timeouts = time_left.into_iter().chain(self.time_limit.map(Into::into)).filter(|_| mode == Mode::Enforce);
        let deadline = timeouts.map(Deadline::after).chain(head.extensions().get().copied()).min();
        let priority = head.extensions().get::<Priority>().copied();
        let context = Context::new(inherited, priority, deadline, !self.trust.is_empty());
        context.notes().strangers_timeout = grpc::timeout(headers).filter(|_| !is_trusted);
        context
    }
}

impl<P: Protocol> InboundLayer<P> {
    /// Returns the layer's counters.
    pub fn stats(&self) -> Stats {
        self.state.common.counters.snapshot()
    }
}
