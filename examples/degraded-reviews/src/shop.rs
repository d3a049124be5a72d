//! The handlers. They know nothing of the layers in front of them.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_weir_backlog::{Backlog, Submitted};

use crate::database::{Database, Review, Unreachable};

/// Stands in for the work of taking a payment.
const PAYMENT_TIME: Duration = Duration::from_millis(100);
const MAX_PRODUCT_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 10_000;

#[derive(Deserialize)]
pub(crate) struct Draft {
    text: String,
}

pub(crate) async fn reviews(
    State(database): State<Arc<Database>>,
    Path(product): Path<String>,
) -> Result<Json<Value>, StatusCode> {
    let reviews = database.reviews(&product).await.map_err(|Unreachable| StatusCode::BAD_GATEWAY)?;
    Ok(Json(reviews.iter().map(|text| json!({ "text": text })).collect()))
}

pub(crate) async fn post_review(
    State(backlog): State<Backlog<Review>>,
    Path(product): Path<String>,
    Json(Draft { text }): Json<Draft>,
) -> Result<(StatusCode, Json<Value>), (StatusCode, String)> {
    // Check first: once a review is stored, its author is no longer there to be told.
    if product.len() > MAX_PRODUCT_BYTES || text.trim().is_empty() || text.len() > MAX_TEXT_BYTES {
        let mend = format!("give a text of 1 to {MAX_TEXT_BYTES} bytes, and a product id of up to {MAX_PRODUCT_BYTES}");
        return Err((StatusCode::BAD_REQUEST, mend));
    }
    let submitted = backlog.submit(&Review { product, text }).await;
    let submitted = submitted.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    let status = if matches!(submitted, Submitted::Ran(_)) { StatusCode::CREATED } else { StatusCode::ACCEPTED };
    Ok((status, Json(json!({ "id": submitted.id().to_string() }))))
}

pub(crate) async fn checkout() -> Json<Value> {
    tokio::time::sleep(PAYMENT_TIME).await;
    Json(json!({ "paid": true }))
}

/// Only for playing with the stand-in: anyone may call it.
pub(crate) async fn steer_database(
    State(database): State<Arc<Database>>,
    body: String,
) -> Result<StatusCode, (StatusCode, &'static str)> {
    let health = body.trim().parse().map_err(|mend| (StatusCode::BAD_REQUEST, mend))?;
    database.set_health(health).await;
    Ok(StatusCode::NO_CONTENT)
}
