//! The one response body: the inner service's, perhaps watched, or one that a layer wrote.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

pub enum BodyEnd<'a> {
    Complete,
    Trailers(&'a HeaderMap),
    Broken,
}

/// Sees a body pass. One that is dropped without an `end` saw only a part.
pub trait Watcher: Sized {
    fn data(&mut self, data: &Bytes);
    fn end(self, end: BodyEnd<'_>);

    /// Nobody polls a body that is over before it starts, so that is its end.
    fn unless_over(self, body: &impl Body) -> Option<Self> {
        if !body.is_end_stream() {
            return Some(self);
        }
        self.end(BodyEnd::Complete);
        None
    }
}

/// A layer whose responses have a [`ResponseBody`].
pub trait Watches {
    type Watcher: Watcher;
}

pin_project! {
    /// The body of a response that passed through the layer `L`: the inner body `B`, or a refusal or fallback.
    ///
    /// axum, tonic and hyper take it as it is. Where a type must be exactly axum's own, map it back:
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
        L: Watches,
    {
        #[pin]
        kind: Kind<B, L::Watcher>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<B, W> {
        Inner { #[pin] body: B, watcher: Option<W> },
        Whole { whole: Option<Box<Whole>> },
    }
}

/// A body that a layer wrote.
struct Whole {
    data: Bytes,
    trailers: Option<HeaderMap>,
}

impl<L: Watches, B> ResponseBody<L, B> {
    pub(crate) fn whole(data: Bytes, trailers: Option<HeaderMap>) -> Self {
        Self {
            kind: Kind::Whole {
                whole: (!data.is_empty() || trailers.is_some()).then(|| Box::new(Whole { data, trailers })),
            },
        }
    }

    #[inline]
    pub(crate) fn inner(body: B, watcher: Option<L::Watcher>) -> Self {
        Self { kind: Kind::Inner { body, watcher } }
    }
}

impl<L: Watches, B: Body<Data = Bytes>> Body for ResponseBody<L, B> {
    type Data = Bytes;
    type Error = B::Error;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        Poll::Ready(match self.project().kind.project() {
            KindProjection::Inner { mut body, watcher } => {
                let frame = ready!(body.as_mut().poll_frame(cx));
                if watcher.is_some() {
                    show(watcher, frame.as_ref(), body.is_end_stream());
                }
                frame
            }
            KindProjection::Whole { whole } => Whole::next_frame(whole).map(Ok),
        })
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        match &self.kind {
            Kind::Inner { body, .. } => body.is_end_stream(),
            Kind::Whole { whole } => whole.is_none(),
        }
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        match &self.kind {
            Kind::Inner { body, .. } => body.size_hint(),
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

fn show<W: Watcher, E>(watcher: &mut Option<W>, frame: Option<&Result<Frame<Bytes>, E>>, is_last: bool) {
    let end = match frame {
        None => BodyEnd::Complete,
        Some(Err(_)) => BodyEnd::Broken,
        Some(Ok(frame)) => {
            if let Some((watcher, data)) = watcher.as_mut().zip(frame.data_ref()) {
                watcher.data(data);
            }
            match frame.trailers_ref() {
                Some(trailers) => BodyEnd::Trailers(trailers),
                None if is_last => BodyEnd::Complete,
                None => return,
            }
        }
    };
    if let Some(watcher) = watcher.take() {
        watcher.end(end);
    }
}

/// An empty body. tonic's interceptors and tower-http's CORS layer need one.
impl<L: Watches, B> Default for ResponseBody<L, B> {
    fn default() -> Self {
        Self::whole(Bytes::new(), None)
    }
}

impl<L: Watches, B> fmt::Debug for ResponseBody<L, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
