//! The route that axum matched, as a key.

use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use axum::body::Body;
use axum::extract::MatchedPath;
use axum::routing::any;
use axum::{Extension, Router};
use http::{Extensions, Request};
use tower_service::Service;

use super::{Key, KeySource, Shape};

/// Uses the route template that axum matched as the key, such as `/users/{id}`.
///
/// Mount the layer inside the router, with `layer` or `route_layer`. A layer wrapped around the router runs before any
/// route has matched.
///
/// All unmatched paths share the key `unmatched`. All paths under a `nest_service` share its prefix as their key, such
/// as `/v1`.
pub fn route() -> KeySource {
    KeySource::new(Shape::Text, |head| {
        Ok(match head.extensions().get::<MatchedPath>() {
            Some(route) => route.as_str().into(),
            None => mounted_prefix(head.extensions()).unwrap_or_else(|| "unmatched".into()),
        })
    })
}

/// axum tells the prefix of a `nest_service` only to a router below it, as the start of that router's matched path. So
/// this asks a router whose only route is `/`.
#[cold]
fn mounted_prefix(extensions: &Extensions) -> Option<Key> {
    static BELOW: LazyLock<Router> =
        LazyLock::new(|| Router::new().route("/", any(async |path: MatchedPath| Extension(path))).with_state(()));

    let mut request = Request::new(Body::empty());
    *request.extensions_mut() = extensions.clone();
    let reply = pin!(BELOW.clone().call(request));
    let Poll::Ready(Ok(reply)) = reply.poll(&mut Context::from_waker(Waker::noop())) else { return None };
    let prefix = reply.extensions().get::<MatchedPath>()?.as_str().strip_suffix('/')?;
    (!prefix.is_empty()).then(|| prefix.into())
}
