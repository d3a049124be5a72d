//! The buyers' side of the wire.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::header::RETRY_AFTER;
use axum::http::response::Parts;
use axum::http::{HeaderValue, Request, StatusCode};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tower::BoxError;

/// HTTP/2 carries 200 requests at once on each, so thousands of buyers need only a few open files.
const CONNECTIONS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 4096;
const ROOM_TICKET: &str = "weir-ticket";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Ticket(u64),
    SoldOut,
    Refused { status: StatusCode, reason: String },
}

impl Answer {
    pub(super) fn is_wait(&self) -> bool {
        matches!(self, Self::Refused { reason, .. } if reason == "waiting_room")
    }
}

/// A buyer's place in the waiting room's line.
pub(super) struct Place {
    ticket: HeaderValue,
    pub(super) ask_again_in: Duration,
}

#[derive(Clone)]
pub(super) struct Client {
    shop: SocketAddr,
    connections: Arc<[legacy::Client<HttpConnector, Body>; CONNECTIONS]>,
    sent: Arc<AtomicUsize>,
}

impl Client {
    pub(super) fn new(shop: SocketAddr) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let connect = |_| legacy::Client::builder(TokioExecutor::new()).http2_only(true).build(connector.clone());
        Self { shop, connections: Arc::new(std::array::from_fn(connect)), sent: Arc::default() }
    }

    /// The answer, and the buyer's place if they must wait in line.
    pub(super) async fn buy(&self, buyer: &str, place: Option<Place>) -> Result<(Answer, Option<Place>), BoxError> {
        let mut request = Request::post(format!("http://{}/buy", self.shop)).header("x-user-id", buyer);
        if let Some(place) = &place {
            request = request.header(ROOM_TICKET, &place.ticket);
        }
        let (Parts { status, mut headers, .. }, reply) = self.send(request.body(Body::empty())?).await?;
        let answer = match (status.as_u16(), reply["ticket"].as_u64(), reply["reason"].as_str()) {
            (200, Some(ticket), _) => Answer::Ticket(ticket),
            (410, ..) => Answer::SoldOut,
            (429 | 503, _, Some(reason)) => Answer::Refused { status, reason: reason.to_owned() },
            _ => return Err(format!("{buyer} got an answer that the shop must never give: {status} {reply}").into()),
        };
        if !answer.is_wait() {
            return Ok((answer, None));
        }
        // A ticket stays good until the room sends a newer one.
        let ticket =
            headers.remove(ROOM_TICKET).or(place.map(|place| place.ticket)).ok_or("the room gave no ticket")?;
        let seconds = headers.get(RETRY_AFTER).ok_or("the room gave no Retry-After")?.to_str()?.parse()?;
        Ok((answer, Some(Place { ticket, ask_again_in: Duration::from_secs(seconds) })))
    }

    pub(super) async fn left(&self) -> Result<u64, BoxError> {
        let (Parts { status, .. }, reply) =
            self.send(Request::get(format!("http://{}/stock", self.shop)).body(Body::empty())?).await?;
        reply["left"].as_u64().ok_or_else(|| format!("GET /stock answered {status} {reply}").into())
    }

    async fn send(&self, request: Request<Body>) -> Result<(Parts, Value), BoxError> {
        let connection = &self.connections[self.sent.fetch_add(1, Relaxed) % CONNECTIONS];
        let (head, body) = tokio::time::timeout(PATIENCE, connection.request(request)).await??.into_parts();
        Ok((head, serde_json::from_slice(&to_bytes(Body::new(body), MAX_REPLY_BYTES).await?)?))
    }
}
