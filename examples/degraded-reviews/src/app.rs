//! The wiring: checkout is the core feature, and reviews give way.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{Response, header::CONTENT_TYPE};
use axum::routing::{get, post, put};
use tower::ServiceBuilder;
use tower_weir::{CircuitBreakerLayer, ConcurrencyLimitLayer, ConfigError, DegradeLayer, QueueOrder};

use crate::database::Database;
use crate::shop;

pub(crate) fn router(database: Arc<Database>) -> Result<Router, ConfigError> {
    let tills = ConcurrencyLimitLayer::builder()
        .name("checkout")
        .limit(16)
        .queue(256, Duration::from_secs(5))
        .order(QueueOrder::Arrival)
        .build()?;

    // When the database fails or dawdles, or the tills are full, readers get the last good list, or an empty one.
    let degrade = DegradeLayer::builder()
        .name("reviews")
        .pressure(tills.pressure())
        .min_stay(Duration::from_secs(2))
        .time_budget(Duration::from_millis(500))
        .last_good(Duration::from_secs(600))
        .fallback(|_head, _cause| Response::builder().header(CONTENT_TYPE, "application/json").body("[]".into()).ok())
        .build()?;

    // A database that is struggling is left alone. `slow_call` is under the time budget, so a cancelled call counts.
    let breaker = CircuitBreakerLayer::builder()
        .name("reviews database")
        .count_window(20)
        .minimum_calls(10)
        .slow_call(Duration::from_millis(400))
        .open_for(Duration::from_secs(2))
        .probes(3)
        .build()?;

    let reads = ServiceBuilder::new().layer(degrade).layer(breaker);
    Ok(Router::new()
        .route("/products/{id}/reviews", get(shop::reviews).route_layer(reads))
        .route("/checkout", post(shop::checkout).route_layer(tills))
        .route("/backend", put(shop::steer_database))
        .with_state(database))
}
