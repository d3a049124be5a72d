//! The wiring: five layers between a crowd and the stock.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Router, middleware};
use tower::ServiceBuilder;
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, ConfigError, Key, LeakyQueueLayer, Priority, PriorityShedLayer, Quota,
    RateLimitLayer, key,
};
use tower_weir_console::{Console, ConsoleBuilder};
use tower_weir_redis::RedisLimits;
use tower_weir_stock::Stock;

use crate::shop;
use crate::sign_in::{User, stand_in_sign_in};

pub(crate) const TRIES: Quota = Quota::exact(2, Duration::from_secs(5));

/// The routes, and a console for their layers that still needs a token.
pub(crate) fn build(
    stock: Arc<dyn Stock>,
    fleet: Option<RedisLimits>,
) -> Result<(Router, ConsoleBuilder), ConfigError> {
    // A script that hammers the button gets no more tries than a person.
    let per_buyer = RateLimitLayer::builder()
        .name("buyer")
        .key(key::extension(|user: &User| Key::from(user.id.as_str())))
        .quota(TRIES);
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
    let shed = PriorityShedLayer::builder()
        .pressure(queue.pressure().max(workers.pressure()))
        .classify(|head| head.extensions().get::<User>().map_or(Priority::NORMAL, User::priority))
        .build()?;

    // It stands before the queues, so that nobody waits in line for a shop that is down.
    let breaker = CircuitBreakerLayer::builder().minimum_calls(10).open_for(Duration::from_secs(5)).build()?;

    let console = Console::builder()
        .layer("buy", &per_buyer)
        .layer("buy", &shed)
        .layer("buy", &breaker)
        .layer("buy", &queue)
        .layer("buy", &workers);

    let checkout = ServiceBuilder::new()
        .layer(middleware::from_fn(stand_in_sign_in))
        .layer(per_buyer)
        .layer(shed)
        .layer(breaker)
        .layer(queue)
        .layer(workers);

    let router = Router::new()
        .route("/buy", post(shop::buy).route_layer(checkout))
        .route("/stock", get(shop::stock))
        .with_state(stock);
    Ok((router, console))
}
