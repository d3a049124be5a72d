//! The one future: it waits for the gates and the inner service, and for a substitute if one is offered.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower_service::Service;

use super::answer::{Answer, Answers, Errors};
use super::entry::Decision;
use super::exit::Heard;
use super::forward::{NotCalled, Unready, poll_once};
use super::gate::Gates;
use super::passage::{Halt, Passage, Rendered};
use crate::request::protocol::{Later, Reads, Refusal, WholeReply};

type Error<L, S, Req> = <<L as Gates>::Protocol as Errors<<S as Service<Req>>::Error>>::Error;
type AnswerOf<L, S, Req> = Answer<<S as Service<Req>>::Response, Error<L, S, Req>>;

/// Room for an answer that waits while its substitute is sought. The futures of layers that offer none have `()` in
/// its place, and so are `Send` even if the response is not.
pub(crate) type Parked<L, S, Req> = Option<Box<AnswerOf<L, S, Req>>>;

pub trait Parking<T>: Default {
    fn park(&mut self, _answer: T) {}

    fn unpark(&mut self) -> Option<T> {
        None
    }
}

impl<T> Parking<T> for () {}

impl<T> Parking<T> for Option<Box<T>> {
    fn park(&mut self, answer: T) {
        *self = Some(Box::new(answer));
    }

    fn unpark(&mut self) -> Option<T> {
        self.take().map(|answer| *answer)
    }
}

pin_project! {
    /// The response future of the layer `L` around the inner service `S`.
    ///
    /// To name this type, write `<T as Service<Req>>::Future`, where `T` is the wrapped service.
    pub struct ResponseFuture<L, S, Req, K = ()>
    where
        L: Gates,
        S: Service<Req>,
    {
        #[pin]
        stage: Stage<S, Req>,
        passage: Passage<L>,
        parked: K,
    }
}

pin_project! {
    #[project = StageProjection]
    // A tag of its own is quicker to test than one that is hidden in the inner future.
    #[repr(usize)]
    enum Stage<S, Req>
    where
        S: Service<Req>,
    {
        Running { #[pin] future: S::Future },
        // Boxed, or every request's future would have room for a request and a service.
        Aside { step: Option<Box<Step<S, Req>>> },
    }
}

/// Where a request is, when it is not with the inner service.
enum Step<S: Service<Req>, Req> {
    /// It waits for a gate's decision, if there is one to come, and then for the inner service to be ready.
    Delayed(Option<Decision>, Unready<S, Req>),
    Failed(S::Error),
    Refused(Rendered),
    /// If no substitute comes, it gets the refusal, or else the parked answer.
    Covered(Later<WholeReply>, Option<Refusal>),
}

impl<S: Service<Req>, Req> From<Step<S, Req>> for Stage<S, Req> {
    #[cold]
    fn from(step: Step<S, Req>) -> Self {
        Self::Aside { step: Some(Box::new(step)) }
    }
}

impl<L, S, Req, K: Default> ResponseFuture<L, S, Req, K>
where
    L: Gates<Protocol: Reads<Req>>,
    S: Service<Req> + Clone,
{
    /// The `call` of every layer. Out of line, it writes its future straight into that of the layer outside.
    #[inline(never)]
    pub(crate) fn start(layer: &L, inner: &mut S, mut request: Req) -> Self {
        let mut passage = Passage::default();
        if let Err(halt) = passage.enter(layer, &mut request) {
            return Self::held_back(layer, inner, request, Err(halt), &mut passage);
        }
        let _scope = passage.enter_context();
        match poll_once(inner) {
            Poll::Ready(Ok(())) => {
                count_admitted(layer);
                Self::running(inner, request, &mut passage)
            }
            readiness => Self::held_back(layer, inner, request, Ok(readiness), &mut passage),
        }
    }

    /// It owns nothing that a panic must drop, which lets the compiler build the inner future in its final place.
    #[inline(never)]
    fn running(inner: &mut S, request: Req, passage: &mut Passage<L>) -> Self {
        Self {
            stage: Stage::Running { future: inner.call(request) },
            passage: std::mem::take(passage),
            parked: K::default(),
        }
    }

    #[inline(never)]
    fn held_back(
        layer: &L,
        inner: &mut S,
        request: Req,
        halt: Result<Poll<Result<(), S::Error>>, Halt>,
        passage: &mut Passage<L>,
    ) -> Self {
        let step = match halt {
            Err(Halt::Refused(refusal)) => refuse(layer, passage, *refusal, Some(&request)),
            // A fresh clone has not been made ready, so the waiter holds no inner capacity.
            Err(Halt::Waits(decision)) => Step::Delayed(Some(decision), Unready::new(inner.clone(), request)),
            Ok(Poll::Ready(Err(error))) => Step::Failed(error),
            Ok(_) => Step::Delayed(None, Unready::after_poll(inner, request)),
        };
        if matches!(step, Step::Delayed(..)) {
            passage.hold(layer);
        }
        Self { stage: step.into(), passage: std::mem::take(passage), parked: K::default() }
    }
}

#[inline(always)]
fn count_admitted(layer: &impl Gates) {
    if let Some(innermost) = layer.count().checked_sub(1) {
        layer.common(innermost).counters.admitted();
    }
}

/// What follows a refusal by the gate that the request is at.
fn refuse<L, S, Req>(layer: &L, passage: &mut Passage<L>, mut refusal: Refusal, request: Option<&Req>) -> Step<S, Req>
where
    L: Gates<Protocol: Reads<Req>>,
    S: Service<Req>,
{
    passage.turn_back();
    let Some(substitute) = refusal.substitute.take() else {
        return Step::Refused(passage.render(layer, refusal, request));
    };
    request.inspect(|request| passage.remember(layer, *request));
    Step::Covered(substitute, Some(refusal))
}

impl<L, S, Req, K> Future for ResponseFuture<L, S, Req, K>
where
    L: Gates<Protocol: Reads<Req> + Answers<L, S::Response, S::Error>>,
    S: Service<Req>,
    K: Parking<AnswerOf<L, S, Req>>,
{
    type Output = Result<<L::Protocol as Answers<L, S::Response, S::Error>>::Response, Error<L, S, Req>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let _scope = self.passage.enter_context();
        loop {
            let this = self.as_mut().project();
            let StageProjection::Running { future } = this.stage.project() else {
                match ready!(self.as_mut().poll_aside(cx)) {
                    Some(output) => return Poll::Ready(output),
                    None => continue,
                }
            };
            // Heard where it lies, so that a response is moved only once.
            let mut polled = future.poll(cx);
            let substitute = match &mut polled {
                Poll::Ready(Ok(response)) => this.passage.leave(&mut L::Protocol::heard(response)),
                _ => None,
            };
            match (substitute, polled) {
                (None, Poll::Ready(Ok(response))) => {
                    return Poll::Ready(Ok(L::Protocol::deliver(response, this.passage)));
                }
                (Some(substitute), Poll::Ready(Ok(response))) => {
                    self.as_mut().park(Answer::Inner(response), substitute)
                }
                (_, Poll::Ready(Err(error))) => self.as_mut().project().stage.set(Step::Failed(error).into()),
                (_, Poll::Pending) if !this.passage.may_be_interrupted() => return Poll::Pending,
                (_, Poll::Pending) => ready!(self.as_mut().poll_interrupted(cx)),
            }
        }
    }
}

impl<L, S, Req, K> ResponseFuture<L, S, Req, K>
where
    L: Gates<Protocol: Reads<Req> + Answers<L, S::Response, S::Error>>,
    S: Service<Req>,
    K: Parking<AnswerOf<L, S, Req>>,
{
    /// Gives the output, or `None` after moving to the next stage.
    #[inline(never)]
    fn poll_aside(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<<Self as Future>::Output>> {
        let mut answer = match self.as_mut().poll_step(cx) {
            Poll::Ready(Some(answer)) => answer,
            Poll::Ready(None) => return Poll::Ready(None),
            Poll::Pending => return self.poll_interrupted(cx).map(|()| None),
        };
        let passage = self.as_mut().project().passage;
        let mut leave = |heard: &mut dyn Heard<L::Built>| passage.leave(heard);
        let substitute = match &mut answer {
            Answer::Inner(response) => leave(&mut L::Protocol::heard(response)),
            Answer::Failed(error) => leave(&mut L::Protocol::heard_error(error)),
            Answer::Own(reply) => leave(&mut L::Protocol::heard_own(reply)),
        };
        if let Some(substitute) = substitute {
            self.park(answer, substitute);
            return Poll::Ready(None);
        }
        Poll::Ready(Some(match answer {
            Answer::Inner(response) => Ok(L::Protocol::deliver(response, passage)),
            Answer::Failed(error) => Err(error),
            Answer::Own(reply) => L::Protocol::deliver_own(*reply, passage),
        }))
    }

    #[cold]
    fn park(self: Pin<&mut Self>, answer: AnswerOf<L, S, Req>, substitute: Later<WholeReply>) {
        let mut this = self.project();
        this.parked.park(answer);
        this.stage.set(Step::Covered(substitute, None).into());
    }

    /// Moves on if a gate further out will wait no longer.
    #[cold]
    fn poll_interrupted(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        let refusal = ready!(this.passage.poll_interrupted(cx));
        let Some(layer) = this.passage.layer().cloned() else { return Poll::Pending };
        this.stage.set(Stage::Aside { step: None });
        *this.parked = K::default();
        this.stage.set(refuse(&layer, this.passage, refusal, None).into());
        Poll::Ready(())
    }

    /// Gives the answer, or `None` after moving to the next stage.
    fn poll_step(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<AnswerOf<L, S, Req>>> {
        let mut this = self.project();
        let (passage, StageProjection::Aside { step }) = (this.passage, this.stage.as_mut().project()) else {
            return Poll::Ready(None);
        };
        let next = match (step.as_deref_mut(), passage.layer().cloned()) {
            (Some(Step::Delayed(decision, call)), Some(layer)) => {
                ready!(poll_delayed(&layer, passage, decision, call, cx))
            }
            (Some(Step::Covered(substitute, refusal)), Some(layer)) => match ready!(substitute.as_mut().poll(cx)) {
                Some(reply) => {
                    *this.parked = K::default();
                    passage.replace_answer(&layer, refusal.as_ref().is_some_and(|refusal| refusal.is_merged));
                    return Poll::Ready(Some(Answer::Own(Box::new(reply))));
                }
                None => match refusal.take() {
                    Some(refusal) => refuse(&layer, passage, refusal, None).into(),
                    None => return Poll::Ready(this.parked.unpark()),
                },
            },
            _ => {
                return match step.take().map(|step| *step) {
                    Some(Step::Failed(error)) => Poll::Ready(Some(Answer::Failed(L::Protocol::convert(error)))),
                    Some(Step::Refused(refusal)) => Poll::Ready(Some(L::Protocol::of_refusal(refusal))),
                    _ => Poll::Pending,
                };
            }
        };
        this.stage.set(next);
        Poll::Ready(None)
    }
}

fn poll_delayed<L: Gates<Protocol: Reads<Req>>, S: Service<Req>, Req>(
    layer: &L,
    passage: &mut Passage<L>,
    decision: &mut Option<Decision>,
    call: &mut Unready<S, Req>,
    cx: &mut Context<'_>,
) -> Poll<Stage<S, Req>> {
    while let Some((waiting, request)) = decision.as_mut().zip(call.request_mut()) {
        *decision = match ready!(passage.resume(layer, request, waiting, cx)) {
            Ok(()) => None,
            Err(Halt::Waits(next)) => Some(next),
            Err(Halt::Refused(refusal)) => return Poll::Ready(refuse(layer, passage, *refusal, Some(request)).into()),
        };
    }
    let timeout = layer.count().checked_sub(1).map(|innermost| layer.common(innermost).ready_timeout);
    Poll::Ready(match ready!(call.poll_call(cx, timeout, || count_admitted(layer))) {
        Ok(future) => Stage::Running { future },
        Err(NotCalled::Failed(error)) => Step::Failed(error).into(),
        Err(NotCalled::NeverReady) => {
            let refusal = passage.give_up(layer);
            refuse(layer, passage, refusal, call.request_mut().as_deref()).into()
        }
    })
}

impl<L: Gates, S: Service<Req>, Req, K> fmt::Debug for ResponseFuture<L, S, Req, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
