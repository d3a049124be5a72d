//! The path of one request through an admitting layer.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tokio::time::{Instant, Sleep, sleep};
use tower_service::Service;

use super::{Answers, Gate, Mode, NotCalled, Permit, Unready, Verdict, Waiting, poll_once};
use crate::request::protocol::{Flavor, Judgement, Protocol, Reads, Refusal, Report, Sealed};
use crate::request::rejection::Reason;

type Refused<L> = <<L as Gate>::Protocol as Sealed>::Refused;

pin_project! {
    /// The future of every admitting layer `L`, over the inner service `S`.
    pub struct ResponseFuture<L, S, Req>
    where
        L: Gate,
        S: Service<Req>,
    {
        #[pin]
        stage: Stage<L, S, Req>,
        permit: Option<L::Permit>,
        time_limit: Option<Box<TimeLimit<L>>>,
    }
}

pin_project! {
    #[project = StageProjection]
// A tag of its own is quicker to test than one that is hidden in the inner future.
#[repr(usize)]
    enum Stage<L, S, Req>
    where
        L: Gate,
        S: Service<Req>,
    {
        Running { #[pin] future: S::Future },
        // Boxed, or every request's future would have room for a request and a service, at each layer.
        Delayed { delayed: Box<Delayed<L, S, Req>> },
        Refused { refused: Option<Box<Refused<L>>> },
        Failed { error: Option<S::Error> },
    }
}

/// A request that waits for the layer's decision, and then for the inner service.
struct Delayed<L: Gate, S, Req> {
    layer: L,
    flavor: Flavor,
    decision: Option<(Waiting<L::Permit>, Instant)>,
    call: Box<Unready<S, Req>>,
}

struct TimeLimit<L> {
    layer: L,
    flavor: Flavor,
    timer: Pin<Box<Sleep>>,
}

impl<L, S, Req> ResponseFuture<L, S, Req>
where
    L: Gate<Protocol: Reads<Req>>,
    S: Service<Req> + Clone,
{
    /// The `call` of every admitting layer. Out of line, it writes its future straight into that of the layer outside.
    #[inline(never)]
    pub(crate) fn start(layer: &L, inner: &mut S, mut request: Req) -> Self {
        let common = layer.common();
        let mode = common.mode();
        let mut verdict = match mode {
            Some(mode) => L::Protocol::read(&request, |head| layer.admit(head, mode)),
            None => Verdict::Go(None),
        };
        // The permit stays where it was made. Moving a value that has just been written stalls the CPU.
        let Verdict::Go(permit) = &mut verdict else { return Self::hold_back(layer, inner, request, verdict, mode) };
        let mut time_limit = permit.as_mut().and_then(|permit| Self::prepare(layer, &mut request, permit));
        match poll_once(inner) {
            Poll::Ready(Ok(())) => {
                common.counters.admitted();
                Self::running(inner, request, permit, &mut time_limit)
            }
            readiness => {
                Self { stage: Self::unready(layer, inner, request, readiness), permit: permit.take(), time_limit }
            }
        }
    }

    #[inline(always)]
    fn prepare(layer: &L, request: &mut Req, permit: &mut L::Permit) -> Option<Box<TimeLimit<L>>> {
        L::Protocol::read(request, |head| permit.meet(head));
        if let Some(extensions) = L::Protocol::extensions_mut(request) {
            permit.label(extensions);
        }
        let timer = Box::pin(sleep(permit.time_limit()?.into()));
        Some(Box::new(TimeLimit { layer: layer.clone(), flavor: L::Protocol::flavor(request), timer }))
    }

    /// It owns nothing that a panic must drop, which lets the compiler build the inner future in its final place.
    #[inline(never)]
    fn running(
        inner: &mut S,
        request: Req,
        permit: &mut Option<L::Permit>,
        time_limit: &mut Option<Box<TimeLimit<L>>>,
    ) -> Self {
        Self {
            stage: Stage::Running { future: inner.call(request) },
            permit: permit.take(),
            time_limit: time_limit.take(),
        }
    }

    /// Delays or refuses a request, or in shadow only counts it.
    #[inline(never)]
    fn hold_back(layer: &L, inner: &mut S, request: Req, verdict: Verdict<L::Permit>, mode: Option<Mode>) -> Self {
        let common = layer.common();
        match verdict {
            Verdict::Wait(decision) => return Self::wait(layer, inner, request, decision),
            Verdict::No(refusal) if mode == Some(Mode::Enforce) => {
                note_refused_key(layer, &request);
                return Self::at(Stage::refused(layer, refusal, L::Protocol::flavor(&request)));
            }
            _ => note_refused_key(layer, &request),
        }
        common.counters.would_refuse();
        Self::at(match poll_once(inner) {
            Poll::Ready(Ok(())) => {
                common.counters.admitted();
                Stage::Running { future: inner.call(request) }
            }
            readiness => Self::unready(layer, inner, request, readiness),
        })
    }

    #[cold]
    fn unready(layer: &L, inner: &mut S, request: Req, readiness: Poll<Result<(), S::Error>>) -> Stage<L, S, Req> {
        match readiness {
            Poll::Ready(result) => Stage::Failed { error: result.err() },
            Poll::Pending => Self::delayed(layer, Unready::after_poll(inner, request), None),
        }
    }

    fn at(stage: Stage<L, S, Req>) -> Self {
        Self { stage, permit: None, time_limit: None }
    }

    #[cold]
    fn wait(layer: &L, inner: &S, mut request: Req, decision: Waiting<L::Permit>) -> Self {
        // `grpc-timeout` is relative. Pin it down, or a queue further in would start it afresh.
        let deadline = L::Protocol::read(&request, |head| L::Built::as_http(head)?.deadline());
        if let Some((deadline, extensions)) = deadline.zip(L::Protocol::extensions_mut(&mut request)) {
            extensions.insert(deadline);
        }
        // A fresh clone has not been made ready, so the waiter holds no inner capacity.
        Self::at(Self::delayed(layer, Box::new(Unready::new(inner.clone(), request)), Some(decision)))
    }

    #[cold]
    fn delayed(layer: &L, mut call: Box<Unready<S, Req>>, decision: Option<Waiting<L::Permit>>) -> Stage<L, S, Req> {
        let flavor = call.request_mut().map_or(Flavor::Http, |request| L::Protocol::flavor(request));
        let decision = decision.map(|decision| (decision, Instant::now()));
        Stage::Delayed { delayed: Box::new(Delayed { layer: layer.clone(), flavor, decision, call }) }
    }
}

#[inline(never)]
fn note_refused_key<L: Gate<Protocol: Reads<Req>>, Req>(layer: &L, request: &Req) {
    layer.common().refused_keys.note(|| L::Protocol::read(request, |head| layer.key(head)));
}

impl<L: Gate, S: Service<Req>, Req> Stage<L, S, Req> {
    #[inline(never)]
    fn refused(layer: &L, refusal: Refusal, flavor: Flavor) -> Self {
        Self::Refused { refused: Some(Box::new(layer.common().refuse::<L::Protocol>(refusal, flavor))) }
    }

    /// Refuses a request that the inner service kept waiting, which its permit counts against that service.
    fn abandoned(layer: &L, permit: &mut Option<L::Permit>, reason: Reason, flavor: Flavor) -> Self {
        if let Some(mut permit) = permit.take() {
            permit.hear(&Report::new(Judgement::of_reason(reason), None));
        }
        Self::refused(layer, reason.into(), flavor)
    }
}

impl<L: Gate<Protocol: Reads<Req>>, S: Service<Req>, Req> Delayed<L, S, Req> {
    #[cold]
    fn poll(&mut self, cx: &mut Context<'_>, permit: &mut Option<L::Permit>) -> Poll<Stage<L, S, Req>> {
        let common = self.layer.common();
        if let Some((decision, since)) = &mut self.decision {
            let decided = ready!(decision.as_mut().poll(cx));
            common.counters.waited(since.elapsed().into());
            self.decision = None;
            if let (Err(_), Some(request)) = (&decided, self.call.request_mut()) {
                note_refused_key(&self.layer, request);
            }
            match decided {
                Ok(granted) => {
                    *permit = granted;
                    if let Some((permit, request)) = permit.as_mut().zip(self.call.request_mut()) {
                        L::Protocol::read(request, |head| permit.meet(head));
                    }
                }
                Err(_) if common.mode() != Some(Mode::Enforce) => common.counters.would_refuse(),
                Err(refusal) => return Poll::Ready(Stage::refused(&self.layer, refusal, self.flavor)),
            }
        }
        Poll::Ready(match ready!(self.call.poll_call(cx, common.ready_timeout)) {
            Ok(future) => {
                common.counters.admitted();
                Stage::Running { future }
            }
            Err(NotCalled::Failed(error)) => Stage::Failed { error: Some(error) },
            Err(NotCalled::NeverReady) => Stage::abandoned(&self.layer, permit, Reason::NotReady, self.flavor),
        })
    }
}

impl<L, S, Req> Future for ResponseFuture<L, S, Req>
where
    L: Gate<Protocol: Reads<Req> + Answers<L, S::Response, S::Error>>,
    S: Service<Req>,
{
    type Output = Result<
        <L::Protocol as Answers<L, S::Response, S::Error>>::Response,
        <L::Protocol as Answers<L, S::Response, S::Error>>::Error,
    >;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let this = self.as_mut().project();
            match this.stage.project() {
                StageProjection::Running { future } => {
                    let polled = future.poll(cx);
                    if polled.is_ready() || this.time_limit.is_none() {
                        return L::Protocol::reply(polled, this.permit);
                    }
                }
                StageProjection::Delayed { .. } => {}
                _ => return self.give_up(),
            }
            ready!(self.as_mut().poll_next_stage(cx));
        }
    }
}

impl<L, S, Req> ResponseFuture<L, S, Req>
where
    L: Gate<Protocol: Reads<Req> + Answers<L, S::Response, S::Error>>,
    S: Service<Req>,
{
    /// Moves on once a delay is over or the time limit is reached.
    #[cold]
    fn poll_next_stage(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        let next = match this.stage.as_mut().project() {
            StageProjection::Delayed { delayed } => delayed.poll(cx, this.permit),
            _ => Poll::Pending,
        };
        let next = match (next, this.time_limit.as_mut()) {
            (Poll::Ready(next), _) => next,
            (Poll::Pending, None) => return Poll::Pending,
            (Poll::Pending, Some(limit)) => {
                ready!(limit.timer.as_mut().poll(cx));
                Stage::abandoned(&limit.layer, this.permit, Reason::TimedOut, limit.flavor)
            }
        };
        this.stage.set(next);
        Poll::Ready(())
    }

    /// The answer to a request that the inner service will not give one for.
    #[cold]
    fn give_up(self: Pin<&mut Self>) -> Poll<<Self as Future>::Output> {
        let this = self.project();
        let answer = match this.stage.project() {
            StageProjection::Refused { refused } => refused.take().map(|refused| L::Protocol::refuse(*refused)),
            StageProjection::Failed { error } => {
                return L::Protocol::reply(
                    error.take().map_or(Poll::Pending, |error| Poll::Ready(Err(error))),
                    this.permit,
                );
            }
            _ => None,
        };
        answer.map_or(Poll::Pending, Poll::Ready)
    }
}

impl<L: Gate, S: Service<Req>, Req> fmt::Debug for ResponseFuture<L, S, Req> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
