//! The wiring: a budget of tokens that is settled when each stream ends, and a cap on streams.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router, middleware};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tower_weir::rate_limit::Meter;
use tower_weir::{ConcurrencyLimitLayer, ConfigError, Key, Quota, RateLimitLayer, Rejection, key};
use tower_weir_redis::RedisLimits;

use crate::model::{self, Completion};
use crate::sign_in::{Caller, plan_of, stand_in_sign_in};

const HOUR: Duration = Duration::from_secs(3600);

/// With a `store`, all the instances that use it share each caller's budget and cap.
pub(crate) fn router(store: Option<RedisLimits>) -> Result<Router, ConfigError> {
    let by_caller = key::extension(|caller: &Caller| Key::from(caller.name.as_str()));
    let mut tokens = RateLimitLayer::builder()
        .name("tokens")
        .key(by_caller.clone())
        .quota(Quota::fixed_window(1000, HOUR))
        .plan("pro", [Quota::fixed_window(100_000, HOUR)])
        .plan_fn(|head| plan_of(head))
        .metered();
    let mut streams = ConcurrencyLimitLayer::builder()
        .name("streams")
        .key(by_caller)
        .limit_per_key(2)
        .plan("pro", 8)
        .plan_fn(|head| plan_of(head))
        .hold_through_body(HOUR);
    if let Some(store) = store {
        (tokens, streams) = (tokens.store(store.clone()), streams.store(store));
    }

    Ok(Router::new()
        .route("/v1/completions", post(complete).route_layer(streams.build()?))
        .route("/v1/usage", get(usage))
        .route_layer(tokens.build()?)
        .route_layer(middleware::from_fn(stand_in_sign_in)))
}

async fn complete(Extension(meter): Extension<Meter>, completion: Completion) -> Result<Response, Rejection> {
    meter.reserve(completion.max_tokens.get()).await?;
    // From here on the tokens that are sent count, even if there are none.
    meter.report(0);
    let tokens = model::stand_in(completion).inspect(move |_| meter.add(1));
    Ok(Sse::new(tokens.map(|token| Ok::<_, Infallible>(Event::default().data(token)))).into_response())
}

async fn usage(Extension(meter): Extension<Meter>) -> Result<Json<Value>, Rejection> {
    Ok(Json(json!({ "tokens_left": meter.remaining().await? })))
}
