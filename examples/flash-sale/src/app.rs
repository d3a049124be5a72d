//! The wiring: five layers between a crowd and the stock.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Router, middleware};
use tower::ServiceBuilder;
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, ConfigError, LeakyQueueLayer, PriorityShedLayer, Quota, RateLimitLayer,
};
use tower_weir_console::ConsoleBuilder;
use tower_weir_redis::RedisLimits;
use tower_weir_stock::Stock;
use tower_weir_waiting_room::WaitingRoomLayer;

use crate::room;
use crate::shop::{self, Checkout};
use crate::sign_in::{stand_in_sign_in, user_key};

pub(crate) const TRIES: Quota = Quota::exact(2, Duration::from_secs(5));

/// A buyer signs in, waits in the room if there is one, and then passes the checkout's layers.
pub(crate) fn router(stock: Arc<dyn Stock>, mut checkout: Checkout, room: Option<WaitingRoomLayer>) -> Router {
    if let Some(room) = room {
        checkout = room::in_front_of(checkout, room, stock.clone());
    }
    Router::new()
        .route("/", get(shop::page))
        .route("/buy", checkout.route_layer(middleware::from_fn(stand_in_sign_in)))
        .route("/stock", get(shop::stock))
        .with_state(stock)
}

/// The checkout behind its layers, which are also added to `console`.
pub(crate) fn checkout(
    fleet: Option<RedisLimits>,
    console: ConsoleBuilder,
) -> Result<(Checkout, ConsoleBuilder), ConfigError> {
    // A script that hammers the button gets no more tries than a person.
    let per_buyer = RateLimitLayer::builder().name("buyer").key(user_key()).quota(TRIES);
    // With a store, those are the buyer's tries at all the instances together.
    let per_buyer = match fleet {
        Some(store) => per_buyer.store(store).build()?,
        None => per_buyer.build()?,
    };

    // However the crowd arrives, orders reach the shop at a pace that it can keep.
    let queue = LeakyQueueLayer::builder()
        .rate(500, Duration::from_secs(1))
        .capacity(1000)
        .max_wait(Duration::from_secs(2))
        .build()?;
    let workers = ConcurrencyLimitLayer::builder().limit(64).queue(256, Duration::from_secs(1)).build()?;

    // As the queues grow, ordinary buyers are turned away first. VIPs also go first within them.
    let shed = PriorityShedLayer::builder().pressure(queue.pressure().max(workers.pressure())).build()?;

    // It stands before the queues, so that nobody waits in line for a shop that is down.
    let breaker = CircuitBreakerLayer::builder().minimum_calls(10).open_for(Duration::from_secs(5)).build()?;

    let console = console
        .layer("buy", &per_buyer)
        .layer("buy", &shed)
        .layer("buy", &breaker)
        .layer("buy", &queue)
        .layer("buy", &workers);

    let layers = ServiceBuilder::new().layer(per_buyer).layer(shed).layer(breaker).layer(queue).layer(workers);
    Ok((post(shop::buy).route_layer(layers), console))
}
