//! The inner service, which follows each request's script, and is at times not ready.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use axum::body::Body;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::time::{Instant, Sleep, sleep, sleep_until};
use tower::{BoxError, Service};

use crate::caller::{Fault, Script};

/// Marks a reply with the request that it was made for.
#[derive(Clone, Copy)]
pub(crate) struct ReplyTo(pub usize);

/// A spell in which `poll_ready` is pending, or fails.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outage {
    pub(crate) until: Instant,
    pub(crate) fails: bool,
}

#[derive(Default)]
pub(crate) struct Backend {
    outage: Arc<Mutex<Option<Outage>>>,
    timer: Option<Pin<Box<Sleep>>>,
    is_ready: bool,
}

impl Backend {
    pub(crate) fn suffer(&self, outage: Outage) {
        *self.outage.lock().unwrap() = Some(outage);
    }
}

impl Clone for Backend {
    fn clone(&self) -> Self {
        Self { outage: self.outage.clone(), ..Self::default() }
    }
}

impl Service<Request<()>> for Backend {
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<Body>, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        match self.outage.lock().unwrap().filter(|outage| Instant::now() < outage.until) {
            Some(Outage { fails: true, .. }) => return Poll::Ready(Err("cannot get ready".into())),
            Some(Outage { until, .. }) => ready!(self.timer.insert(Box::pin(sleep_until(until))).as_mut().poll(cx)),
            None => {}
        }
        self.is_ready = true;
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<()>) -> Self::Future {
        assert!(std::mem::take(&mut self.is_ready), "the backend was called without being made ready");
        let script = request.extensions().get::<Script>().expect("a script").panic_at(Fault::PanicsInCall);
        Box::pin(async move {
            if !script.takes.is_zero() {
                sleep(script.takes).await;
            }
            let response = Response::builder().extension(ReplyTo(script.id));
            let response = match script.panic_at(Fault::PanicsInFuture).fault {
                Some(Fault::Error) => return Err("failed".into()),
                _ if script.is_grpc => response.header("content-type", "application/grpc"),
                Some(Fault::BadStatus) => response.status(500),
                _ => response,
            };
            Ok(response.body(body(script))?)
        })
    }
}

fn body(script: Script) -> Body {
    let Some(takes) = script.body_takes else { return Body::empty() };
    let data = || Frame::data(Bytes::from_static(b"part"));
    let last = async move {
        sleep(takes).await;
        match script.panic_at(Fault::PanicsInBody).fault {
            Some(Fault::BrokenBody) => Err(BoxError::from("cut off")),
            fault if script.is_grpc => {
                let status = HeaderValue::from_static(if fault.is_some() { "14" } else { "0" });
                Ok(Frame::trailers(HeaderMap::from_iter([("grpc-status".parse()?, status)])))
            }
            _ => Ok(data()),
        }
    };
    Body::new(StreamBody::new(stream::iter([Ok(data())]).chain(stream::once(last))))
}
