//! The customers' side of the wire.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use serde_json::json;
use tower::BoxError;

const PATIENCE: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Fresh,
    Stale,
    Fallback,
    Failed,
}

pub(super) struct Read {
    pub(super) product: u64,
    pub(super) source: Source,
    pub(super) body: Bytes,
    pub(super) latency: Duration,
}

pub(super) struct Client {
    shop: SocketAddr,
    http: legacy::Client<HttpConnector, Body>,
}

impl Client {
    pub(super) fn new(shop: SocketAddr) -> Self {
        Self { shop, http: legacy::Client::builder(TokioExecutor::new()).build_http() }
    }

    pub(super) async fn read(&self, product: u64) -> Result<Read, BoxError> {
        let sent = Instant::now();
        let reply = self.send(Method::GET, &format!("/products/{product}/reviews"), "").await?;
        let source = match (reply.status().as_u16(), reply.headers().get("x-degraded").map(|mark| mark.as_bytes())) {
            (200, None) => Source::Fresh,
            (200, Some(b"stale")) => Source::Stale,
            (200, Some(b"fallback")) => Source::Fallback,
            _ => Source::Failed,
        };
        Ok(Read { product, source, body: reply.into_body(), latency: sent.elapsed() })
    }

    pub(super) async fn post(&self, product: u64, text: &str) -> Result<StatusCode, BoxError> {
        let body = json!({ "text": text }).to_string();
        Ok(self.send(Method::POST, &format!("/products/{product}/reviews"), &body).await?.status())
    }

    /// Whether the payment went through.
    pub(super) async fn check_out(&self) -> Result<bool, BoxError> {
        Ok(self.send(Method::POST, "/checkout", "").await?.status().is_success())
    }

    pub(super) async fn steer_database(&self, health: &'static str) -> Result<(), BoxError> {
        let status = self.send(Method::PUT, "/backend", health).await?.status();
        if status.is_success() { Ok(()) } else { Err(format!("PUT /backend answered {status}").into()) }
    }

    async fn send(&self, method: Method, path: &str, body: &str) -> Result<Response<Bytes>, BoxError> {
        let request = Request::builder().method(method).uri(format!("http://{}{path}", self.shop));
        let request = request.header(CONTENT_TYPE, "application/json").body(body.to_owned().into())?;
        let (head, body) = tokio::time::timeout(PATIENCE, self.http.request(request)).await??.into_parts();
        Ok(Response::from_parts(head, to_bytes(Body::new(body), MAX_REPLY_BYTES).await?))
    }
}
