//! The handlers. They know nothing of the layers in front of them.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::database::{Database, Unreachable};

/// Stands in for the work of taking a payment.
const PAYMENT_TIME: Duration = Duration::from_millis(100);

pub(crate) async fn reviews(
    State(database): State<Arc<Database>>,
    Path(product): Path<String>,
) -> Result<Json<Value>, StatusCode> {
    let reviews = database.reviews(&product).await.map_err(|Unreachable| StatusCode::BAD_GATEWAY)?;
    Ok(Json(reviews.iter().map(|text| json!({ "text": text })).collect()))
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
