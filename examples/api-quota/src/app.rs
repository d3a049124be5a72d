//! The wiring: one rate limit with two plans, and a route that looks at it without spending.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Extension, Json, Router, middleware};
use serde_json::{Value, json};
use tower_weir::rate_limit::CalendarUnit::Day;
use tower_weir::store::Store;
use tower_weir::{ConfigError, Key, Quota, RateLimitLayer, RateLimiter, key};

use crate::sign_in::{User, stand_in_sign_in};

/// With a `store`, all the instances that use it share each customer's quota.
pub(crate) fn router(store: Option<Arc<dyn Store>>) -> Result<Router, ConfigError> {
    let free = Quota::calendar_window(5, Day);
    let mut articles = RateLimitLayer::builder()
        .name("articles")
        .key(key::extension(|user: &User| Key::from(user.id.as_str())))
        .quota(free) // The default, for a plan that is not listed.
        .plan("free", [free])
        .plan("paid", [Quota::calendar_window(100, Day)])
        .plan_fn(|head| head.extensions().get::<User>().map_or("free", User::plan))
        // Only an article that was delivered counts.
        .final_cost(|reply, cost| if reply.status() == Some(StatusCode::OK) { cost } else { 0 })
        .headers_on_admitted();
    if let Some(store) = store {
        articles = articles.store(store);
    }
    let articles = articles.build()?;

    Ok(Router::new()
        .route("/quota", get(quota).with_state(articles.limiter().clone()))
        .route("/articles/{id}", get(article).route_layer(articles))
        .route_layer(middleware::from_fn(stand_in_sign_in)))
}

async fn quota(
    State(limiter): State<RateLimiter>,
    Extension(user): Extension<User>,
) -> Result<Json<Value>, StatusCode> {
    let limiter = limiter.plan(user.plan()).unwrap_or(limiter);
    let standing = limiter.status_async(user.id.as_str()).await.map_err(|refused| refused.reason().status())?;
    // A plan without quotas is unlimited, and shows as nulls.
    let today = standing.first();
    Ok(Json(json!({
        "plan": user.plan(),
        "limit": today.map(|today| today.quota.count()),
        "left": today.map(|today| today.remaining),
        "more_in_seconds": today.map(|today| today.more_in.as_secs_f64().ceil() as u64),
    })))
}

/// Stands in for an archive of a thousand articles.
async fn article(Path(id): Path<u64>) -> Result<Json<Value>, StatusCode> {
    let found = (1..=1000).contains(&id).then(|| json!({ "id": id, "text": format!("This is article {id}.") }));
    found.map(Json).ok_or(StatusCode::NOT_FOUND)
}
