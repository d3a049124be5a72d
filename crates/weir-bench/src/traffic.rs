//! Sends requests through a service, and checks every answer.

use std::convert::Infallible;
use std::fmt::Debug;
use std::future::ready;
use std::hint::black_box;
use std::pin::pin;

use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tower::{Service, ServiceExt, service_fn};

use crate::rounds::nanos_each;

/// A service under test.
pub(crate) trait Server:
    Service<Request<()>, Response = Response<Self::Body>, Error: Debug, Future: Send> + Clone + Send + 'static
{
    type Body: Body<Error: Debug>;
}

impl<S, B: Body<Error: Debug>> Server for S
where
    S: Service<Request<()>, Response = Response<B>, Error: Debug, Future: Send> + Clone + Send + 'static,
{
    type Body = B;
}

/// Answers 200 at once, with an empty body.
pub(crate) fn no_op<B>() -> impl Server<Body = B, Error = Infallible>
where
    B: Body<Error: Debug> + Default + Send + 'static,
{
    service_fn(|request| {
        drop(black_box(request));
        ready(Ok(Response::default()))
    })
}

/// Clones the service for each request, as axum and hyper do.
pub(crate) async fn admit_all(service: impl Server, calls: usize, mut request: impl FnMut() -> Request<()>) {
    for _ in 0..calls {
        let reply = service.clone().oneshot(request()).await;
        assert_eq!(black_box(&reply).as_ref().ok().map(Response::status), Some(StatusCode::OK));
    }
}

/// Nanoseconds for each admitted request, on one thread.
pub(crate) fn admitted(runtime: &Runtime, service: &impl Server, request: impl FnMut() -> Request<()>) -> f64 {
    const CALLS: usize = 30_000;
    nanos_each(CALLS, || runtime.block_on(admit_all(service.clone(), CALLS, request)))
}

/// Nanoseconds of wall time for each admitted request, from 64 tasks on the runtime's workers.
pub(crate) fn admitted_from_tasks(runtime: &Runtime, service: &impl Server) -> f64 {
    const TASKS: usize = 64;
    const CALLS: usize = 1000;
    let _context = runtime.enter();
    nanos_each(TASKS * CALLS, || {
        let tasks: JoinSet<()> = (0..TASKS).map(|_| admit_all(service.clone(), CALLS, Request::default)).collect();
        runtime.block_on(tasks.join_all());
    })
}

/// Nanoseconds for each refusal with this status, with its body read to the end.
pub(crate) fn refused(
    runtime: &Runtime,
    service: &impl Server,
    status: StatusCode,
    mut request: impl FnMut() -> Request<()>,
) -> f64 {
    const CALLS: usize = 3000;
    let refuse_all = async {
        for _ in 0..CALLS {
            let response = service.clone().oneshot(request()).await.expect("a refusal is a response");
            assert_eq!(response.status(), status);
            assert!(response.headers().contains_key(http::header::RETRY_AFTER));
            let (mut body, mut frames) = (pin!(response.into_body()), 0);
            while let Some(frame) = body.frame().await {
                black_box(frame.expect("a refusal's body is in memory"));
                frames += 1;
            }
            assert!(frames > 0, "a refusal has a body");
        }
    };
    nanos_each(CALLS, || runtime.block_on(refuse_all))
}
