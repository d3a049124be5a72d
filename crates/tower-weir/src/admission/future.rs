//! The path of one request through an admitting layer.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tokio::time::{Instant, Sleep, sleep};
use tower_service::Service;

use super::{Answers, Gate, Mode, NotCalled, Permit, Unready, Verdict, Waiting, poll_once};
use crate::protocol::{Ending, Flavor, Protocol, Reads, Refusal, Report, Sealed};
use crate::rejection::Reason;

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
        let permit = match common.mode() {
            None => None,
            Some(mode) => match L::Protocol::read(&request, |head| layer.admit(head, mode)) {
                Verdict::Go(granted) => granted,
                Verdict::Wait(decision) => return Self::wait(layer, inner, request, decision),
                Verdict::No(_) if mode == Mode::Shadow => {
                    note_refused_key(layer, &request);
                    common.counters.would_refuse();
                    None
                }
                Verdict::No(refusal) => {
                    note_refused_key(layer, &request);
                    return Self::at(Stage::refused(layer, refusal, L::Protocol::flavor(&request)));
                }
            },
        };
        let mut time_limit = None;
        if let Some(permit) = &permit {
            if let Some(extensions) = L::Protocol::extensions_mut(&mut request) {
                permit.label(extensions);
            }
            if let Some(limit) = permit.time_limit() {
                let (flavor, timer) = (L::Protocol::flavor(&request), Box::pin(sleep(limit.into())));
                time_limit = Some(Box::new(TimeLimit { layer: layer.clone(), flavor, timer }));
            }
        }
        let stage = match poll_once(inner) {
            Poll::Ready(Ok(())) => {
                common.counters.admitted();
                return Self { stage: Stage::Running { future: inner.call(request) }, permit, time_limit };
            }
            Poll::Ready(Err(error)) => Stage::Failed { error: Some(error) },
            Poll::Pending => Self::delayed(layer, Unready::after_poll(inner, request), None),
        };
        Self { stage, permit, time_limit }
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
            permit.hear(&Report::bare(Ending::Failure));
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
                Ok(granted) => *permit = granted,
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

    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let this = self.as_mut().project();
            match this.stage.project() {
                StageProjection::Running { future } => match future.poll(cx) {
                    Poll::Ready(result) => return Poll::Ready(L::Protocol::reply(result, this.permit)),
                    Poll::Pending if this.time_limit.is_none() => return Poll::Pending,
                    Poll::Pending => {}
                },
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
            StageProjection::Failed { error } => error.take().map(|error| L::Protocol::reply(Err(error), this.permit)),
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
