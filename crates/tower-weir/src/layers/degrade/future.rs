//! The path of one request through Degrade.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::request::Parts;
use http::{Request, Response, StatusCode};
use http_body::Body;
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};
use tower_service::Service;

use super::head_snapshot::HeadSnapshot;
use super::layer::{CacheUse, State};
use super::substitute::{Later, Substitute, within};
use super::{Cause, DegradeLayer};
use crate::admission::{Mode, NotCalled, ResponseBody, Unready, Watcher, poll_once};
use crate::request::protocol::{Blame, Caller, Flavor, Http, HttpServer, Judgement, Reply, ReplyOutcome};
use crate::request::rejection::Reason;

pin_project! {
    /// The future of [`Degrade`](super::Degrade).
    pub struct DegradeFuture<S, Req, P = HttpServer>
    where
        S: Service<Req>,
        P: Http<S::Error>,
    {
        #[pin]
        stage: Stage<S, Req, P::Error>,
        // Always there. It is an `Option` so that `running` can take it.
        rescue: Option<Rescue>,
    }
}

pin_project! {
    #[project = StageProjection]
#[repr(usize)]
    enum Stage<S, Req, E>
    where
        S: Service<Req>,
    {
        Running { #[pin] future: S::Future },
        Unready { call: Box<Unready<S, Req>> },
        Failed { error: Option<S::Error> },
        // These two are the answer if no substitute comes.
        Answered { result: Option<Box<Result<S::Response, E>>> },
        Refusing { reason: Reason },
    }
}

/// What it takes to answer in the backend's place.
struct Rescue {
    state: Arc<State<HttpServer>>,
    mode: Option<Mode>,
    flavor: Flavor,
    caller: Caller,
    /// `None` when there is nothing to offer and nothing to keep.
    head: Option<Box<HeadSnapshot>>,
    cache_use: Option<Box<CacheUse>>,
    budget: Option<Pin<Box<Sleep>>>,
    substitute: Option<Later<Substitute>>,
}

impl Rescue {
    #[cold]
    fn step_in(&mut self, cause: Cause) {
        self.budget = None;
        if self.substitute.is_some() {
            return;
        }
        let Some(head) = self.head.take() else { return };
        match self.mode {
            Some(Mode::Enforce) => self.seek_substitute(head.to_parts(), cause),
            Some(Mode::Shadow) => {
                self.state.common.counters.would_refuse();
                // So that one request is counted once.
                self.mode = None;
            }
            None => {}
        }
        // A slow backend may yet give a reply to keep, or a failure to cover.
        if cause == Cause::Slow { self.head = Some(head) } else { head.recycle() }
    }

    fn seek_substitute(&mut self, head: Parts, cause: Cause) {
        let substitute = self.state.substitute(head, self.flavor, self.cache_use.as_deref(), cause);
        self.substitute = substitute.map(|later| within(self.state.common.ready_timeout, later));
    }

    #[inline(always)]
    fn cause(&self, reply: Reply<'_>) -> Option<Cause> {
        self.head.as_ref()?;
        // A caller who is over a limit, or has sent a bad request, must hear so.
        match reply.judge() {
            Judgement(_, Some(blame)) => match self.caller.review(blame) {
                Blame::Quota | Blame::Request | Blame::Upload => None,
                Blame::Backend | Blame::Timeout | Blame::Deadline | Blame::Overload | Blame::Hurry => {
                    Some(Cause::Failure)
                }
            },
            Judgement(ReplyOutcome::Refused(reason), _) if reason.status() >= StatusCode::INTERNAL_SERVER_ERROR => {
                Some(Cause::Refused(reason))
            }
            _ => None,
        }
    }

    /// The usual end of a request, which is spared the moves of the others.
    #[inline]
    fn has_no_part_in<B>(&self, response: &Response<B>) -> bool {
        self.cache_use.is_none() && self.substitute.is_none() && self.cause(Reply::head(response)).is_none()
    }

    fn pass<P: crate::Protocol, B: Body>(&self, response: Response<B>) -> Response<ResponseBody<DegradeLayer<P>, B>> {
        let recorder = self.cache_use.as_ref().and_then(|cache_use| {
            self.state.learn(cache_use, self.head.as_deref(), &response)?.unless_over(response.body())
        });
        response.map(|body| ResponseBody::inner(body, recorder))
    }
}

impl Drop for Rescue {
    #[inline]
    fn drop(&mut self) {
        if let Some(head) = self.head.take() {
            head.recycle();
        }
    }
}

impl<S, P, B> DegradeFuture<S, Request<B>, P>
where
    S: Service<Request<B>> + Clone,
    P: Http<S::Error>,
{
    #[inline(never)]
    pub(super) fn start(state: &Arc<State<HttpServer>>, inner: &mut S, request: Request<B>) -> Self {
        let (mode, flavor) = (state.common.mode(), Flavor::of(request.headers()));
        // Even a layer that is off must see writes, or it would later replay what they replaced.
        let uses_cache = mode.is_some() || !request.method().is_safe();
        let cache_use = if uses_cache { state.cache_use(&(&request).into()) } else { None };
        let may_step_in = match mode.map(|mode| (mode, state.feature.off_because(&state.common.name))) {
            None => false,
            Some((_, None)) => true,
            Some((Mode::Enforce, Some(cause))) => return Self::stand_aside(state, request, cache_use, cause),
            Some((Mode::Shadow, Some(_))) => {
                state.common.counters.would_refuse();
                false
            }
        };
        let mut rescue = Some(Rescue {
            state: state.clone(),
            budget: state.time_budget.filter(|_| may_step_in).map(|budget| Box::pin(sleep(budget.into()))),
            head: if may_step_in { state.keep(&request, flavor, cache_use.as_deref()) } else { None },
            mode,
            flavor,
            caller: Caller::whatever_its_deadline(&(&request).into()),
            cache_use,
            substitute: None,
        });
        let stage = match poll_once(inner) {
            Poll::Ready(Ok(())) => {
                state.common.counters.admitted();
                return Self::running(inner, request, &mut rescue);
            }
            Poll::Ready(Err(error)) => Stage::Failed { error: Some(error) },
            Poll::Pending => Stage::Unready { call: Unready::after_poll(inner, request) },
        };
        Self { stage, rescue }
    }

    /// It owns nothing that a panic must drop, which lets the compiler build the inner future in its final place.
    #[inline(never)]
    fn running(inner: &mut S, request: Request<B>, rescue: &mut Option<Rescue>) -> Self {
        Self { stage: Stage::Running { future: inner.call(request) }, rescue: rescue.take() }
    }

    #[cold]
    fn stand_aside(
        state: &Arc<State<HttpServer>>,
        request: Request<B>,
        cache_use: Option<Box<CacheUse>>,
        cause: Cause,
    ) -> Self {
        let mut rescue = Rescue {
            state: state.clone(),
            mode: Some(Mode::Enforce),
            flavor: Flavor::of(request.headers()),
            caller: Caller::default(),
            head: None,
            cache_use,
            budget: None,
            substitute: None,
        };
        rescue.seek_substitute(request.into_parts().0, cause);
        Self { stage: Stage::Refusing { reason: Reason::SwitchedOff }, rescue: Some(rescue) }
    }
}

impl<S, Req, P, B> Future for DegradeFuture<S, Req, P>
where
    S: Service<Req, Response = Response<B>>,
    P: Http<S::Error>,
    B: Body,
{
    type Output = Result<Response<ResponseBody<DegradeLayer<P>, B>>, P::Error>;

    #[inline(never)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (mut stage, Some(rescue)) = (this.stage, this.rescue) else { return Poll::Pending };
        loop {
            if let Some(Poll::Ready(substitute)) = rescue.substitute.as_mut().map(|later| later.as_mut().poll(cx)) {
                rescue.substitute = None;
                if let Some((response, trailers)) = substitute {
                    rescue.state.common.counters.degraded();
                    return Poll::Ready(Ok(response.map(|data| ResponseBody::whole(data, trailers))));
                }
            }
            let progress = match stage.as_mut().project() {
                StageProjection::Running { future } => future.poll(cx),
                StageProjection::Failed { error } => {
                    error.take().map_or(Poll::Pending, |error| Poll::Ready(Err(error)))
                }
                StageProjection::Unready { call } => match call.poll_call(cx, rescue.state.common.ready_timeout) {
                    Poll::Pending => Poll::Pending,
                    Poll::Ready(Err(NotCalled::Failed(error))) => Poll::Ready(Err(error)),
                    Poll::Ready(Err(NotCalled::NeverReady)) => {
                        rescue.step_in(Cause::Slow);
                        stage.set(Stage::Refusing { reason: Reason::NotReady });
                        continue;
                    }
                    Poll::Ready(Ok(future)) => {
                        rescue.state.common.counters.admitted();
                        stage.set(Stage::Running { future });
                        continue;
                    }
                },
                _ if rescue.substitute.is_some() => return Poll::Pending,
                StageProjection::Answered { result } => {
                    let Some(result) = result.take() else { return Poll::Pending };
                    return Poll::Ready(result.map(|failure| failure.map(|body| ResponseBody::inner(body, None))));
                }
                StageProjection::Refusing { reason } => {
                    let refused = P::deliver(rescue.state.common.refuse::<P>((*reason).into(), rescue.flavor));
                    return Poll::Ready(refused.map(|response| response.map(|data| ResponseBody::whole(data, None))));
                }
            };
            if matches!(&progress, Poll::Ready(Ok(response)) if rescue.has_no_part_in(response)) {
                return progress.map(|result| {
                    result.map(|response| response.map(|body| ResponseBody::inner(body, None))).map_err(P::convert)
                });
            }
            let Poll::Ready(result) = progress else {
                // The backend goes on until a substitute has really come, since the fallback may decline.
                ready!(rescue.budget.as_mut().map_or(Poll::Pending, |budget| budget.as_mut().poll(cx)));
                rescue.step_in(Cause::Slow);
                continue;
            };
            let result = result.map_err(P::convert);
            match rescue.cause(result.as_ref().map_or_else(P::inspect, Reply::head)) {
                Some(cause) => rescue.step_in(cause),
                None => return Poll::Ready(result.map(|response| rescue.pass(response))),
            }
            stage.set(Stage::Answered { result: Some(Box::new(result)) });
        }
    }
}

impl<S: Service<Req>, Req, P: Http<S::Error>> fmt::Debug for DegradeFuture<S, Req, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DegradeFuture").finish_non_exhaustive()
    }
}
