//! The wiring for `--policy`: the layers come from a file, and follow it.

use std::path::Path;
use std::sync::Arc;

use axum::extract::Request;
use axum::routing::{get, post};
use axum::{Router, middleware};
use tower::ServiceBuilder;
use tower_weir::{Key, key};
use tower_weir_policy::{Policy, PolicyError, Stack};
use tower_weir_redis::RedisLimits;
use tower_weir_stock::Stock;

use crate::shop;
use crate::sign_in::{User, stand_in_sign_in};

pub(crate) fn watch(file: &Path, fleet: Option<RedisLimits>) -> Result<Policy, PolicyError> {
    let names = Policy::builder().key("user", key::extension(|user: &User| Key::from(user.id.as_str())));
    // The file names no store, so it serves with Redis and without.
    match fleet {
        Some(store) => names.default_store(store).watch(file),
        None => names.watch(file),
    }
}

pub(crate) fn router(stock: Arc<dyn Stock>, buy: Stack) -> Router {
    let checkout =
        ServiceBuilder::new().layer(middleware::from_fn(stand_in_sign_in)).map_request(prioritise).layer(buy);
    Router::new()
        .route("/buy", post(shop::buy).route_layer(checkout))
        .route("/stock", get(shop::stock))
        .with_state(stock)
}

/// Every shed and queue obeys a priority in the request, so no edit of the file can forget the VIPs.
fn prioritise(mut request: Request) -> Request {
    let priority = request.extensions().get().map(User::priority).unwrap_or_default();
    request.extensions_mut().insert(priority);
    request
}
