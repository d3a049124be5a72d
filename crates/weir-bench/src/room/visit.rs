//! One visitor's request to a room.

use std::time::Duration;

use axum::body::Body;
use http::{HeaderValue, Request, Response};
use tower::{Layer, ServiceExt};
use tower_weir::key;
use tower_weir_waiting_room::{WaitingRoomBuilder, WaitingRoomLayer};

use crate::traffic::no_op;

pub(super) const USER: &str = "x-user-id";
pub(super) const TICKET: &str = "weir-ticket";

/// A room that lets `count` visitors in for each `period`.
pub(super) fn room(count: u64, period: Duration) -> WaitingRoomBuilder {
    WaitingRoomLayer::builder().key(key::header(USER)).rate(count, period).secret("a secret for one benchmark")
}

pub(super) fn request(visitor: u32) -> Request<()> {
    let mut request = Request::default();
    request.headers_mut().insert(USER, visitor.into());
    request
}

/// The response, without its body.
pub(super) async fn visit(room: &WaitingRoomLayer, visitor: u32, ticket: Option<HeaderValue>) -> Response<()> {
    let mut request = request(visitor);
    request.headers_mut().extend(ticket.map(|ticket| (http::HeaderName::from_static(TICKET), ticket)));
    let Ok(response) = room.layer(no_op::<Body>()).oneshot(request).await;
    response.map(drop)
}
