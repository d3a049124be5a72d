//! Calls to a service in this process, for tests in paused time.

use std::convert::Infallible;
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use tokio::task::JoinHandle;
use tower::Service;
use tower_weir::{Reason, Rejection};

/// One second.
pub const SECOND: Duration = Duration::from_secs(1);
/// One millisecond.
pub const MILLISECOND: Duration = Duration::from_millis(1);

/// A GET of `/` with these headers.
pub fn get(headers: &[(&str, &str)]) -> Request<()> {
    let request = headers.iter().fold(Request::builder(), |request, (name, value)| request.header(*name, *value));
    request.body(()).expect("valid headers")
}

/// Calls a clone of an always ready `service` now, and drives the reply in a task.
pub fn send<S, Req>(service: &S, request: Req) -> JoinHandle<S::Response>
where
    S: Service<Req, Response: Send + 'static, Error: Debug, Future: Send + 'static> + Clone,
{
    let reply = service.clone().call(request);
    tokio::spawn(async move { reply.await.expect("a response") })
}

/// Lets every task run until it waits, without moving paused time.
pub async fn settle() {
    for _ in 0..32 {
        tokio::task::yield_now().await;
    }
}

/// Why a response is a refusal, if it is one.
pub fn reason<B>(response: &Response<B>) -> Option<Reason> {
    response.extensions().get::<Rejection>().map(Rejection::reason)
}

/// A response's whole body.
pub async fn text<B: http_body::Body<Error: Debug>>(response: Response<B>) -> String {
    let body = response.into_body().collect().await.expect("a whole body").to_bytes();
    String::from_utf8(body.into()).expect("UTF-8")
}

/// An HTTP service that counts its calls and does as each request says: it takes `x-takes-ms` and answers with
/// `x-status`. By default that is 200, at once.
#[derive(Clone, Debug, Default)]
pub struct Backend(Arc<AtomicUsize>);

impl Backend {
    /// How many requests have reached it.
    pub fn calls(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl<B> Service<Request<B>> for Backend {
    type Response = Response<String>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<String>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        self.0.fetch_add(1, SeqCst);
        let number =
            |name| request.headers().get(name).map(|value| value.to_str().expect("text").parse().expect("a number"));
        let (millis, status): (Option<u32>, _) = (number("x-takes-ms"), number("x-status").unwrap_or(200));
        Box::pin(async move {
            if let Some(millis) = millis {
                tokio::time::sleep(MILLISECOND * millis).await;
            }
            let mut response = Response::new("ok".to_owned());
            *response.status_mut() = StatusCode::from_u16(status as u16).expect("a status");
            Ok(response)
        })
    }
}
