//! The replies that stand in for the backend's.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use bytes::BufMut;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use tokio::time::timeout;

use crate::base::clock::Nanos;
use crate::request::protocol::{Flavor, Later, WholeReply, grpc};
use crate::request::rejection::Reason;

pub(super) const X_DEGRADED: HeaderName = HeaderName::from_static("x-degraded");

/// Why the layer answered a request in the backend's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The feature was switched off by hand.
    SwitchedOff,
    /// The feature was switched off because the pressure is high.
    Pressure,
    /// The backend returned an error, a 5xx, or a gRPC status that means a server fault.
    Failure,
    /// A layer further in refused the request.
    Refused(Reason),
    /// The backend exceeded the time budget, or never became ready.
    Slow,
}

/// A response extension that marks a response as coming from the last-good cache or the fallback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Degraded {
    /// Why the backend's own response was not used.
    pub cause: Cause,
    /// True if the response came from the last-good cache, and false if it came from the fallback.
    pub is_stale: bool,
}

/// A user's fallback, which declines with `None`.
pub(super) type Fallback<T> = Arc<dyn Fn(Parts, Cause) -> Later<T> + Send + Sync>;

/// Declines once `limit` has passed. An answer that is ready at once needs no timer.
pub(super) async fn within<T>(limit: Nanos, mut later: Later<T>) -> Option<T> {
    match poll_fn(|cx| Poll::Ready(later.as_mut().poll(cx))).await {
        Poll::Ready(answer) => answer,
        Poll::Pending => timeout(limit.into(), later).await.ok()?,
    }
}

impl Degraded {
    pub(super) fn mark(self, (mut response, trailers): WholeReply) -> WholeReply {
        let headers = response.headers_mut();
        headers.insert(X_DEGRADED, HeaderValue::from_static(if self.is_stale { "stale" } else { "fallback" }));
        if !self.is_stale {
            // Or a cache further out could go on serving the fallback after the feature is back.
            headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
        }
        response.extensions_mut().insert(self);
        (response, trailers)
    }
}

/// A successful gRPC reply of one message. `None` if the message is too long for a frame.
pub(super) fn grpc_reply(message: &[u8], flavor: Flavor) -> Option<WholeReply> {
    const UNCOMPRESSED: u8 = 0;
    const WEB_TRAILERS: u8 = 0x80;
    let mut body = Vec::with_capacity(message.len() + 32);
    let mut frame = |flag: u8, content: &[u8]| {
        body.put_u8(flag);
        body.put_u32(content.len().try_into().ok()?);
        body.put_slice(content);
        Some(())
    };
    frame(UNCOMPRESSED, message)?;
    let trailers = match flavor {
        Flavor::GrpcWeb => frame(WEB_TRAILERS, b"grpc-status:0\r\n").and(None),
        _ => Some(HeaderMap::from_iter([(grpc::STATUS.clone(), HeaderValue::from(0))])),
    };
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, flavor.content_type());
    Some((response, trailers))
}
