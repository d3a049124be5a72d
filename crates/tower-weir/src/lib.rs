//! Six tower layers that keep a service useful when more traffic arrives than it can serve.
//!
//! | Layer | What it does |
//! |---|---|
//! | [`DegradeLayer`](degrade) | answers from a cache or a fallback when a feature fails or is switched off |
//! | [`RateLimitLayer`](rate_limit) | limits how many requests each caller may make in a period |
//! | [`PriorityShedLayer`](priority_shed) | refuses the least important requests first under overload |
//! | [`CircuitBreakerLayer`](circuit_breaker) | stops calling a backend that is failing |
//! | [`LeakyQueueLayer`](leaky_queue) | queues a burst of requests, and releases them at a steady rate |
//! | [`ConcurrencyLimitLayer`](concurrency_limit) | limits how many requests run at once |
//!
//! Pick the layers that you need, and mount them in the order of the table, outermost first. If your services call each
//! other, the [`chain`] module lets them shed load together.
//!
//! This example protects a checkout route with five of the layers, and switches reviews off while checkout is busy:
//!
//! ```
//! use std::time::Duration;
//! use tower::ServiceBuilder;
//! use tower_weir::{
//!     key, CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, LeakyQueueLayer, Priority, PriorityShedLayer,
//!     Quota, RateLimitLayer,
//! };
//! # use axum::{Router, routing::{get, post}};
//! # #[derive(Clone)]
//! # struct User;
//! # impl User { fn priority(&self) -> Priority { Priority::HIGH } }
//! # async fn buy() {}
//! # async fn reviews() {}
//!
//! let per_buyer = RateLimitLayer::builder()
//!     .name("buyer")
//!     .key(key::header("x-user-id")) // or .key_fn(|head| ...); with neither, one budget for all
//!     .quota(Quota::exact(2, Duration::from_secs(5)))
//!     .quota(Quota::fixed_window(1000, Duration::from_secs(86_400)))
//!     .build()?;
//! let queue = LeakyQueueLayer::builder()
//!     .rate(500, Duration::from_secs(1))
//!     .capacity(1000)
//!     .max_wait(Duration::from_secs(2))
//!     .build()?;
//! let workers = ConcurrencyLimitLayer::builder()
//!     .limit(64) // or .adaptive(Adaptive::default())
//!     .queue(256, Duration::from_millis(200))
//!     .build()?;
//! let breaker = CircuitBreakerLayer::builder()
//!     .minimum_calls(10)
//!     .failure_rate(0.5)
//!     .slow_call(Duration::from_secs(3))
//!     .open_for(Duration::from_secs(5))
//!     .build()?;
//! let shed = PriorityShedLayer::builder()
//!     .pressure(queue.pressure().max(workers.pressure()))
//!     .classify(|head| head.extensions().get::<User>().map_or(Priority::NORMAL, User::priority))
//!     .build()?;
//! let degrade = DegradeLayer::builder()
//!     .name("reviews")
//!     .pressure(workers.pressure())
//!     .last_good(Duration::from_secs(600))
//!     .fallback(|_head, _cause| http::Response::new("[]".into())) // Response<Bytes>
//!     .build()?;
//!
//! // The breaker stands before the queues, so nobody waits in line to hear that the circuit is open.
//! let checkout = ServiceBuilder::new().layer(per_buyer).layer(shed).layer(breaker).layer(queue).layer(workers);
//! let app: Router = Router::new()
//!     .route("/buy", post(buy).layer(checkout))
//!     .route("/reviews", get(reviews).layer(degrade));
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```
//!
//! # What every layer has in common
//!
//! - **Clones share their state.** `build` creates the state once, so a limit applies to the total over all the routes
//!   and connections that use the layer.
//! - **A clone is also a handle.** Keep one to call `stats`, `pressure`, `set_enforcement` and the setters while
//!   traffic flows. Changing a setting does not reset what callers have used.
//! - **You can replace a layer under load.** A builder's `rebuild` makes a layer with new settings and the old layer's
//!   state. Use the new layer as your handle from then on, because the old one keeps its own enforcement mode, key
//!   source and closures.
//! - **You can try a layer out first.** In [shadow mode](Enforcement::Shadow) it counts the requests that it would
//!   refuse, and lets them through.
//! - **`poll_ready` is always ready.** The layer decides in `call`, so a refusal never waits behind a busy inner
//!   service. As a result, an outer `LoadShed` or `Balance` sees no backpressure through the layer. The inner service
//!   must be `Clone`.
//! - **Every refusal carries a [`Rejection`].** Find it in the response's extensions or in the error's source chain.
//!   [`Reason`] lists the causes and their HTTP statuses.
//! - **Layers work on servers, clients and other services.** `builder()` makes a layer for an HTTP or gRPC server
//!   ([`HttpServer`]), and `for_client()` converts it for a client ([`HttpClient`]). `builder_for()` makes one for any
//!   other tower service ([`Plain`]), except for Degrade and the chain layers, which need HTTP.
//! - **Layers read tokio's clock**, so you can test them in paused time. A layer that makes requests wait needs a
//!   runtime with the timer enabled.
//! - **Layers need no background task**, except for a limit with a store. That spawns tasks for the store calls that no
//!   request waits for. A metered limit also spawns one to refund a reservation that is dropped midway.
//!
//! # Terms
//!
//! | Term | Meaning |
//! |---|---|
//! | key | identifies a caller, such as a user id or an address; see [`key`] |
//! | head | a request or response without its body; see [`Head`] |
//! | further in, further out | nearer to the inner service, or nearer to the caller, in a stack of layers |
//! | pressure | how busy a resource is, where 1.0 is fully used; see [`Pressure`] |
//! | store | a server such as Redis, through which several processes share a limit; see [`store`] |
//!
//! # Features
//!
//! | Feature | What it adds |
//! |---|---|
//! | `axum` | keys from axum's peer address and matched route, and the full URI inside nested routers |
//! | `tonic` | keys from tonic's peer address, and `NamedService` for the services |
//! | `connections` | the `connections` module, which limits open connections in total and per address |
//! | `retry` | the `retry` module, a retry policy for HTTP and gRPC clients |
//! | `metrics` | counters, gauges and waiting times, named `weir_*`, for the `metrics` recorder that you install |
//! | `quanta` | `cpu_clock`, which lets a rate limiter read the CPU's faster clock |
//! | `serde` | `Serialize` and `Deserialize` for [`Quota`] |

#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod store;

mod admission;
mod base;
mod keyed;
mod layers;
mod pressure;
mod queue;
mod rate;
mod request;
mod stack;
mod stats;

pub use admission::{Enforcement, ResponseBody, ResponseFuture};
pub use base::config::ConfigError;
pub use layers::chain;
pub use layers::circuit_breaker::{self, CircuitBreaker, CircuitBreakerLayer};
pub use layers::concurrency_limit::{self, Adaptive, ConcurrencyLimit, ConcurrencyLimitLayer};
#[cfg(feature = "connections")]
pub use layers::connections;
pub use layers::custom;
pub use layers::degrade::{self, Degrade, DegradeLayer};
pub use layers::leaky_queue::{self, LeakyQueue, LeakyQueueLayer};
pub use layers::priority_shed::{self, PriorityShed, PriorityShedLayer};
pub use layers::rate_limit::{self, RateLimit, RateLimitLayer, RateLimiter};
#[cfg(feature = "retry")]
pub use layers::retry;
pub use pressure::{Pressure, machine};
pub use queue::QueueOrder;
pub use request::deadline::Deadline;
pub use request::key::{self, Key};
pub use request::priority::Priority;
pub use request::protocol::{Head, HttpClient, HttpServer, Plain, Protocol, Reply, Upload, watch_upload};
pub use request::quota::Quota;
pub use request::rejection::{Reason, Rejection};
pub use stack::{AnyLayer, Weir, WeirLayer};
pub use stats::{RefusedKey, Stats};
