//! The wiring: checkout is the core feature, and reviews give way.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{Response, header::CONTENT_TYPE};
use axum::routing::{get, post, put};
use tower::{BoxError, ServiceBuilder};
use tower_weir::{CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, QueueOrder};
use tower_weir_backlog::{Backlog, DiskStore, Failure};
use tower_weir_console::{Console, ConsoleBuilder};

use crate::database::{Database, Review, Unreachable};
use crate::shop;

pub(crate) struct App {
    pub(crate) router: Router,
    /// To shut down after the routes.
    pub(crate) backlog: Backlog<Review>,
    /// It knows the layers, and still needs a token.
    pub(crate) console: ConsoleBuilder,
}

pub(crate) async fn build(database: Arc<Database>, data: &Path) -> Result<App, BoxError> {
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

    // New reviews wait on disk while the feature is off or the database fails. The id lets the database drop repeats.
    let (feature, writer) = (degrade.clone(), database.clone());
    let backlog = Backlog::builder()
        .name("reviews")
        .store(DiskStore::open(data.join("reviews.backlog")).await?)
        .degraded_when(move || feature.is_degraded())
        .timeout(Duration::from_millis(500))
        .backoff(Duration::from_millis(100), Duration::from_secs(1))
        .pace(100, Duration::from_secs(1))
        .handler(move |id, review| {
            let database = writer.clone();
            async move { database.insert(id, review).await.map_err(|Unreachable| Failure::unavailable("no answer")) }
        })
        .build()?;

    let console = Console::builder()
        .title("Shop with reviews")
        .layer("checkout", &tills)
        .layer("reviews", &degrade)
        .layer("reviews", &breaker);

    let reads = ServiceBuilder::new().layer(degrade).layer(breaker);
    let router = Router::new()
        .route("/products/{id}/reviews", get(shop::reviews).route_layer(reads))
        .route("/products/{id}/reviews", post(shop::post_review).with_state(backlog.clone()))
        .route("/checkout", post(shop::checkout).route_layer(tills))
        .route("/backend", put(shop::steer_database))
        .with_state(database);
    Ok(App { router, backlog, console })
}
