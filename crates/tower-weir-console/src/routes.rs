//! The routes, each behind its guard.

use std::error::Error;
use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::HeaderMap;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use http_body_util::LengthLimitError;
use serde::Deserialize;

use crate::changes::Change;
use crate::keys::{Found, Keys};
use crate::problem::Problem;
use crate::shared::Shared;
use crate::status::Status;
use crate::{control, guard, page};

const MAX_BODY_BYTES: usize = 16 * 1024;

/// By name, because the prefix that the router is nested under may have parameters too.
#[derive(Deserialize)]
struct Target {
    weir_layer: String,
    weir_control: String,
}

#[derive(Deserialize)]
struct LayerOnly {
    weir_layer: String,
}

pub(crate) fn router(shared: Arc<Shared>) -> Router {
    // No fallback, so that the router can be merged with one that has its own.
    Router::new()
        .route("/", get(page::serve))
        .route("/api/v1/status", get(status))
        .route("/api/v1/layers/{weir_layer}/look_up", post(look_up))
        .route("/api/v1/layers/{weir_layer}/{weir_control}", post(change))
        .method_not_allowed_fallback(async || Problem::wrong_method())
        .route_layer(middleware::map_response(guard::harden))
        .with_state(shared)
}

async fn status(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Result<Json<Status>, Problem> {
    guard::may_read(shared.token.as_ref(), &headers)?;
    Ok(Json(Status::of(&shared).await))
}

/// A POST, because the key can be a secret, which must not be in an address. It needs the token as a change does,
/// because it tells whether someone is a caller, and makes calls to the store.
async fn look_up(
    State(shared): State<Arc<Shared>>,
    target: Result<Path<LayerOnly>, PathRejection>,
    request: Request,
) -> Result<Json<Found>, Problem> {
    let (head, body) = request.into_parts();
    guard::may_change(shared.token.as_ref(), &head)?;
    let Path(LayerOnly { weir_layer: id }) = target.map_err(|error| Problem::invalid(error.body_text()))?;
    let entry = shared.layers.find(&id)?;
    let keys = Keys::of(&entry.shown, &shared.layers)
        .ok_or_else(|| Problem::not_found(format_args!("{id} is not a rate limit with keys")))?;
    keys.look_up(control::parse(&read(body).await?)?).await.map(Json)
}

async fn change(
    State(shared): State<Arc<Shared>>,
    target: Result<Path<Target>, PathRejection>,
    request: Request,
) -> Result<Json<Change>, Problem> {
    let (head, body) = request.into_parts();
    guard::may_change(shared.token.as_ref(), &head)?;
    let Path(Target { weir_layer, weir_control }) = target.map_err(|error| Problem::invalid(error.body_text()))?;
    let body = read(body).await?;
    // In a task, so that a client that hangs up cannot come between a change and its record.
    let change = tokio::spawn(control::apply(shared, weir_layer, weir_control, body));
    change.await.map_err(|_| Problem::interrupted())?.map(Json)
}

async fn read(body: Body) -> Result<Bytes, Problem> {
    to_bytes(body, MAX_BODY_BYTES).await.map_err(|error| {
        match error.source().is_some_and(|source| source.is::<LengthLimitError>()) {
            true => Problem::too_large(MAX_BODY_BYTES),
            false => Problem::invalid(format_args!("the body could not be read: {error}")),
        }
    })
}
