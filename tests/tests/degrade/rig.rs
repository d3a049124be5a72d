//! A caching Degrade over a backend that sends whatever a test gives it.

use std::convert::Infallible;
use std::future::ready;

use axum::body::Body;
use http::{Request, Response};
use tower::{Layer, Service, service_fn};
use tower_weir::degrade::DegradeBuilder;
use tower_weir::{DegradeLayer, ResponseBody};
use weir_tests::{SECOND, get, log, text};

pub(crate) type Headers<'a> = &'a [(&'a str, &'a str)];
pub(crate) type Answer = Response<ResponseBody<DegradeLayer, Body>>;

pub(crate) fn caching() -> DegradeBuilder {
    DegradeLayer::builder().last_good(600 * SECOND)
}

pub(crate) fn request(method: &str, uri: &str) -> Request<()> {
    request_with(method, uri, &[])
}

pub(crate) fn request_with(method: &str, uri: &str, headers: Headers<'_>) -> Request<()> {
    let head = headers.iter().fold(Request::builder(), |head, (name, value)| head.header(*name, *value));
    head.method(method).uri(uri).body(()).unwrap()
}

pub(crate) fn reply(status: u16, headers: Headers<'_>, body: impl Into<Body>) -> Response<Body> {
    let head = headers.iter().fold(Response::builder(), |head, (name, value)| head.header(*name, *value));
    head.status(status).body(body.into()).unwrap()
}

pub(crate) struct Rig(pub(crate) DegradeLayer);

impl Rig {
    pub(crate) fn new(builder: DegradeBuilder) -> Self {
        log::start();
        Self(builder.build().unwrap())
    }

    /// Sends a request now. The backend's `reply` comes when the future is awaited.
    pub(crate) fn start(&self, request: Request<()>, reply: Response<Body>) -> impl Future<Output = Answer> + use<> {
        let reply = std::rc::Rc::new(std::cell::Cell::new(Some(reply)));
        let backend = service_fn(move |_| ready(Ok::<_, Infallible>(reply.take().unwrap())));
        let call = self.0.layer(backend).call(request);
        async { call.await.unwrap() }
    }

    /// What the caller gets when the backend sends `reply`.
    pub(crate) async fn answer(&self, request: Request<()>, reply: Response<Body>) -> Answer {
        self.start(request, reply).await
    }

    /// Passes a reply through to a caller who reads all of it.
    pub(crate) async fn feed(&self, request: Request<()>, reply: Response<Body>) {
        text(self.answer(request, reply).await).await;
    }

    pub(crate) async fn during_outage(&self, request: Request<()>) -> Answer {
        self.answer(request, reply(500, &[], "down")).await
    }

    /// The last good reply that this request gets during an outage.
    pub(crate) async fn stale(&self, request: Request<()>) -> Option<String> {
        let response = self.during_outage(request).await;
        if response.status() == 500 { None } else { Some(text(response).await) }
    }

    /// Whether a good reply with these headers is replayed to the same request.
    pub(crate) async fn keeps(&self, request: Headers<'_>, response: Headers<'_>) -> bool {
        self.feed(get(request), reply(200, response, "good")).await;
        self.stale(get(request)).await.is_some()
    }
}
