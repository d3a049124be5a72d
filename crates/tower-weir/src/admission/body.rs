//! The one response body: the inner service's or one that a layer wrote, with the permits that stay for it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::exit::BodyEvent;
use super::gate::{BodyEnd, Gates};
use super::passage::Passage;
use crate::request::protocol::{Blame, HttpServer, Reply, ReplyOutcome, WholeReply};

pin_project! {
    /// The body of a response that passed through the layer `L`. It is the inner service's body `B`, or the body of a
    /// refusal or fallback.
    ///
    /// axum, tonic and hyper accept this type as it is. If you need exactly axum's `Body`, map the response:
    ///
    /// ```
    /// use axum::{body::Body, http::Response, routing::get, Router};
    /// use tower::{util::BoxCloneService, ServiceBuilder};
    ///
    /// let service = ServiceBuilder::new()
    ///     .map_response(|response: Response<_>| response.map(Body::new))
    ///     .layer(tower_weir::ConcurrencyLimitLayer::builder().limit(8).build()?)
    ///     .service(Router::new().route("/", get("hello")));
    /// let _: BoxCloneService<axum::extract::Request, Response<Body>, _> = BoxCloneService::new(service);
    /// # Ok::<(), tower_weir::ConfigError>(())
    /// ```
    pub struct ResponseBody<L, B>
    where
        L: Gates,
    {
        #[pin]
        kind: Kind<B>,
        guard: Option<Box<Passage<L>>>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<B> {
        Inner { #[pin] body: B },
        Whole { whole: Option<Box<Whole>> },
    }
}

/// A body that a layer wrote.
struct Whole {
    data: Bytes,
    trailers: Option<HeaderMap>,
}

impl<L: Gates, B> ResponseBody<L, B> {
    pub(super) fn whole((response, trailers): WholeReply, guard: Option<Box<Passage<L>>>) -> Response<Self> {
        response.map(|data| {
            let whole = (!data.is_empty() || trailers.is_some()).then(|| Box::new(Whole { data, trailers }));
            Self { kind: Kind::Whole { whole }, guard }
        })
    }

    #[inline(always)]
    pub(super) fn inner(body: B, guard: Option<Box<Passage<L>>>) -> Self {
        Self { kind: Kind::Inner { body }, guard }
    }
}

impl<L: Gates<Built = HttpServer>, B: Body<Data = Bytes>> Body for ResponseBody<L, B> {
    type Data = Bytes;
    type Error = B::Error;

    #[inline]
    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = match self.as_mut().project().kind.project() {
            KindProjection::Inner { body } => ready!(body.poll_frame(cx)),
            KindProjection::Whole { whole } => Whole::next_frame(whole).map(Ok),
        };
        if self.guard.is_some() {
            let is_last = self.is_end_stream();
            show(self.project().guard, frame.as_ref().map(|frame| frame.as_ref().ok()), is_last);
        }
        Poll::Ready(frame)
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        match &self.kind {
            Kind::Inner { body } => body.is_end_stream(),
            Kind::Whole { whole } => whole.is_none(),
        }
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        match &self.kind {
            Kind::Inner { body } => body.size_hint(),
            Kind::Whole { whole: None } => SizeHint::with_exact(0),
            Kind::Whole { whole: Some(whole) } if whole.trailers.is_none() => {
                SizeHint::with_exact(whole.data.len() as u64)
            }
            // An exact size would become a Content-Length, and HTTP/1 then drops the trailers.
            Kind::Whole { .. } => SizeHint::default(),
        }
    }
}

impl Whole {
    /// Leaves `None` with the last frame.
    #[cold]
    fn next_frame(rest: &mut Option<Box<Self>>) -> Option<Frame<Bytes>> {
        let mut whole = rest.take()?;
        if whole.data.is_empty() {
            return whole.trailers.map(Frame::trailers);
        }
        let data = std::mem::take(&mut whole.data);
        *rest = whole.trailers.is_some().then_some(whole);
        Some(Frame::data(data))
    }
}

/// Shows the permits a frame, which is `Some(None)` for an error, and releases them after the last.
#[inline(never)]
fn show<L>(guard: &mut Option<Box<Passage<L>>>, frame: Option<Option<&Frame<Bytes>>>, is_last: bool)
where
    L: Gates<Built = HttpServer>,
{
    if let Some((passage, data)) = guard.as_mut().zip(frame.flatten().and_then(Frame::data_ref)) {
        passage.tell(BodyEvent::Data(data));
    }
    let end = match frame.map(|frame| frame.map(Frame::trailers_ref)) {
        Some(None) => BodyEnd::Broken,
        Some(Some(Some(trailers))) => BodyEnd::Trailers(trailers),
        Some(Some(None)) if !is_last => return,
        _ => BodyEnd::Complete,
    };
    let Some(mut passage) = guard.take() else { return };
    if std::mem::take(&mut passage.awaits_status) {
        let reply = if let BodyEnd::Trailers(trailers) = end { Some(Reply::trailers(trailers)) } else { None };
        passage.tell(BodyEvent::Status(reply.map_or(ReplyOutcome::Failure(Blame::Backend), |it| it.judge()), reply));
    }
    passage.tell(BodyEvent::End(&end));
}

/// Returns an empty body, which tonic's interceptors and tower-http's CORS layer need.
impl<L: Gates, B> Default for ResponseBody<L, B> {
    fn default() -> Self {
        Self { kind: Kind::Whole { whole: None }, guard: None }
    }
}

impl<L: Gates, B> fmt::Debug for ResponseBody<L, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
