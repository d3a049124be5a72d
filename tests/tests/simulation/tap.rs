//! Records what crosses the boundary above a layer, or above the backend.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use axum::body::Body;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body::{Body as _, Frame};
use tower::util::BoxCloneService;
use tower::{BoxError, Layer, Service, ServiceExt};
use tower_weir::degrade::Degraded;
use tower_weir::{AnyLayer, Rejection};

use crate::backend::ReplyTo;
use crate::caller::Script;
use crate::history::{Answer, Event, Recorder, Step};

pub(crate) type Stack = BoxCloneService<Request<()>, Response<Body>, BoxError>;

pub(crate) fn mount(layer: &AnyLayer, inner: Stack) -> Stack {
    macro_rules! mount {
        ($($variant:ident),*) => {
            match layer {
                $(AnyLayer::$variant(layer) => {
                    Stack::new(layer.layer(inner).map_response(|response| response.map(Body::new)))
                })*
                _ => unreachable!("there are six layers"),
            }
        };
    }
    mount!(Degrade, RateLimit, PriorityShed, CircuitBreaker, LeakyQueue, ConcurrencyLimit)
}

/// Sends each request to whichever layer stands at a level when it gets there.
pub(crate) fn through(current: Arc<Mutex<Stack>>) -> Stack {
    Stack::new(tower::service_fn(move |request| {
        let mut layer = current.lock().unwrap().clone();
        layer.call(request)
    }))
}

#[derive(Clone)]
pub(crate) struct Tap {
    pub(crate) level: usize,
    pub(crate) recorder: Recorder,
    pub(crate) inner: Stack,
}

/// Notes `farewell` when dropped.
struct Trace {
    recorder: Recorder,
    level: usize,
    id: usize,
    farewell: Step,
}

impl Trace {
    fn note(&self, step: Step) {
        self.recorder.note(Event::Request { id: self.id, level: self.level, step });
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.note(self.farewell);
    }
}

impl Service<Request<()>> for Tap {
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<Body>, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<()>) -> Self::Future {
        let id = request.extensions().get::<Script>().expect("a script").id;
        let mut trace = Trace { recorder: self.recorder.clone(), level: self.level, id, farewell: Step::Abandoned };
        trace.note(Step::Arrived);
        let reply = self.inner.call(request);
        Box::pin(async move {
            let result = reply.await;
            trace.note(Step::Answered(answer(&result)));
            trace.farewell = Step::BodyEnded;
            Ok(result?.map(|body| Body::new(Tapped { trace: (!body.is_end_stream()).then_some(trace), body })))
        })
    }
}

fn answer(result: &Result<Response<Body>, BoxError>) -> Answer {
    let Ok(response) = result else { return Answer::Error };
    let marks = response.extensions();
    match (marks.get::<Degraded>(), marks.get::<Rejection>(), marks.get::<ReplyTo>()) {
        (Some(_), ..) => Answer::Substitute,
        (_, Some(refusal), _) => Answer::Refusal { by: refusal.layer().parse().unwrap(), reason: refusal.reason() },
        (.., Some(ReplyTo(id))) => Answer::Reply { to: *id },
        _ => panic!("nobody owns up to {response:?}"),
    }
}

struct Tapped {
    trace: Option<Trace>,
    body: Body,
}

impl http_body::Body for Tapped {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if self.body.is_end_stream() || !matches!(&frame, Some(Ok(frame)) if frame.is_data()) {
            self.trace = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
