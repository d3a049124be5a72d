//! A layer that may be absent, without a box.

use std::pin::Pin;
use std::task::{Context, Poll};

use http::Response;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

pin_project! {
    /// A service, its future or its body: that of the layer, or else that of what the layer would wrap.
    #[project = Projection]
    #[derive(Clone)]
    pub(super) enum Maybe<A, B> {
        With { #[pin] layered: A },
        Without { #[pin] bare: B },
    }
}

pub(super) fn maybe<L: Layer<S>, S>(layer: Option<&L>, inner: S) -> Maybe<L::Service, S> {
    match layer {
        Some(layer) => Maybe::With { layered: layer.layer(inner) },
        None => Maybe::Without { bare: inner },
    }
}

impl<A, B, Req, BodyA, BodyB> Service<Req> for Maybe<A, B>
where
    A: Service<Req, Response = Response<BodyA>>,
    B: Service<Req, Response = Response<BodyB>, Error: Into<A::Error>>,
{
    type Response = Response<Maybe<BodyA, BodyB>>;
    type Error = A::Error;
    type Future = Maybe<A::Future, B::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), A::Error>> {
        match self {
            Self::With { layered } => layered.poll_ready(cx),
            Self::Without { bare } => bare.poll_ready(cx).map_err(Into::into),
        }
    }

    fn call(&mut self, request: Req) -> Self::Future {
        match self {
            Self::With { layered } => Maybe::With { layered: layered.call(request) },
            Self::Without { bare } => Maybe::Without { bare: bare.call(request) },
        }
    }
}

impl<A, B, BodyA, BodyB, ErrorA, ErrorB> Future for Maybe<A, B>
where
    A: Future<Output = Result<Response<BodyA>, ErrorA>>,
    B: Future<Output = Result<Response<BodyB>, ErrorB>>,
    ErrorB: Into<ErrorA>,
{
    type Output = Result<Response<Maybe<BodyA, BodyB>>, ErrorA>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project() {
            Projection::With { layered } => {
                layered.poll(cx).map_ok(|response| response.map(|layered| Maybe::With { layered }))
            }
            Projection::Without { bare } => {
                bare.poll(cx).map_ok(|response| response.map(|bare| Maybe::Without { bare })).map_err(Into::into)
            }
        }
    }
}

impl<A: Body, B: Body<Data = A::Data, Error = A::Error>> Body for Maybe<A, B> {
    type Data = A::Data;
    type Error = A::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<A::Data>, A::Error>>> {
        match self.project() {
            Projection::With { layered } => layered.poll_frame(cx),
            Projection::Without { bare } => bare.poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::With { layered } => layered.is_end_stream(),
            Self::Without { bare } => bare.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::With { layered } => layered.size_hint(),
            Self::Without { bare } => bare.size_hint(),
        }
    }
}
