//! A merging Degrade over a backend that takes its time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::body::Body;
use futures_util::future::join_all;
use http::{HeaderMap, Request, Response};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tower::util::BoxCloneService;
use tower::{BoxError, Layer, Service, service_fn};
use tower_weir::DegradeLayer;
use tower_weir::degrade::DegradeBuilder;
use weir_tests::{get, text};

use crate::rig::{Headers, caching, reply};

/// How long the backend takes, unless a request's `x-takes-ms` says otherwise.
pub(super) const CALL: Duration = Duration::from_millis(100);

pub(super) type Slow = BoxCloneService<Request<()>, Response<Body>, BoxError>;

pub(super) fn merging() -> DegradeBuilder {
    caching().merge_reads()
}

/// A reply that says which call made it.
pub(super) fn numbered(call: usize, _: &Request<()>) -> Result<Response<Body>, BoxError> {
    Ok(reply(200, &[], format!("call {call}")))
}

/// `answer` is given the call's number, from 1.
pub(super) fn slow(
    answer: impl Fn(usize, &Request<()>) -> Result<Response<Body>, BoxError> + Send + Sync + 'static,
) -> (Slow, Arc<AtomicUsize>) {
    let (answer, calls) = (Arc::new(answer), Arc::new(AtomicUsize::new(0)));
    let counted = calls.clone();
    let backend = service_fn(move |request: Request<()>| {
        let answer = answer(counted.fetch_add(1, SeqCst) + 1, &request);
        let millis = request.headers().get("x-takes-ms").map(|millis| millis.to_str().unwrap().parse().unwrap());
        async move {
            sleep(millis.map_or(CALL, Duration::from_millis)).await;
            answer
        }
    });
    (BoxCloneService::new(backend), calls)
}

/// What a caller got. An error has the status 0.
#[derive(Debug)]
pub(super) struct Got {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) body: String,
    pub(super) took: Duration,
}

pub(super) struct Site {
    pub(super) layer: DegradeLayer,
    pub(super) backend: Slow,
    calls: Arc<AtomicUsize>,
}

impl Site {
    pub(super) fn new(
        builder: DegradeBuilder,
        answer: impl Fn(usize, &Request<()>) -> Result<Response<Body>, BoxError> + Send + Sync + 'static,
    ) -> Self {
        let (backend, calls) = slow(answer);
        Self { layer: builder.build().unwrap(), backend, calls }
    }

    pub(super) fn calls(&self) -> usize {
        self.calls.load(SeqCst)
    }

    /// Sends a request now, for a caller who reads the whole reply.
    pub(super) fn send(&self, request: Request<()>) -> JoinHandle<Got> {
        let (call, began) = (self.layer.layer(self.backend.clone()).call(request), Instant::now());
        tokio::spawn(async move {
            let response = call.await.unwrap_or_else(|error| {
                let mut response = Response::<tower_weir::ResponseBody<DegradeLayer, Body>>::default();
                response.headers_mut().insert("x-error", error.to_string().parse().unwrap());
                response
            });
            let headers = response.headers().clone();
            let status = if headers.contains_key("x-error") { 0 } else { response.status().as_u16() };
            Got { status, headers, body: text(response).await, took: began.elapsed() }
        })
    }

    /// Sends them all now.
    pub(super) fn crowd(&self, size: usize, headers: Headers<'_>) -> impl Future<Output = Vec<Got>> + use<> {
        let sent: Vec<_> = (0..size).map(|_| self.send(get(headers))).collect();
        async { join_all(sent).await.into_iter().map(Result::unwrap).collect() }
    }
}

#[track_caller]
pub(super) fn assert_all(got: &[Got], status: u16, body: &str, took: Duration) {
    assert!(!got.is_empty());
    for got in got {
        assert_eq!((got.status, got.body.as_str(), got.took), (status, body, took));
    }
}

pub(super) fn slowest(got: &[Got]) -> Duration {
    got.iter().map(|got| got.took).max().unwrap()
}
