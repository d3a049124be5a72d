//! Six tower layers that keep a service useful when more traffic arrives than it can serve.
//!
//! | Layer | What it does |
//! |---|---|
//! | [`DegradeLayer`](degrade) | lets a feature step aside, and answers with its last good reply or a fallback |
//! | [`RateLimitLayer`](rate_limit) | holds each caller to a count in a period |
//! | [`PriorityShedLayer`](priority_shed) | refuses the least important requests first |
//! | [`CircuitBreakerLayer`](circuit_breaker) | stops calling a backend that is failing |
//! | [`LeakyQueueLayer`](leaky_queue) | lets requests out at a steady rate |
//! | [`ConcurrencyLimitLayer`](concurrency_limit) | caps how many run at once |
//!
//! Mount those that you need in that order, outermost first. Services that call each other can also shed together: the
//! [`chain`] module has a layer for each server and one for each client.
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
//! # What holds for every layer
//!
//! - **Its state is made by `build`.** Every clone draws on one budget, however many routes and connections it serves.
//! - **It is its own handle.** `stats`, `pressure`, `set_enforcement` and the setters work on any clone while traffic
//!   flows, and keep what has been spent.
//! - **It can be replaced under load.** A builder's `rebuild` makes a layer with new settings and the old one's state.
//!   Steer the new one from then on: the old one keeps its own enforcement, keys and closures.
//! - **It is always ready, and decides in `call`**, so a refusal never waits behind a busy inner service. An outer
//!   `LoadShed` or `Balance` therefore sees no backpressure through it. The inner service must be `Clone`.
//! - **A refusal is a [`Rejection`]**, in a response's extensions or an error's sources. [`Reason`] lists the statuses.
//! - **It serves three protocols**: [`HttpServer`] from `builder()`, which covers gRPC; [`HttpClient`] from
//!   `for_client()`; and, Degrade aside, [`Plain`] from `builder_for()`.
//! - **It needs no task, and reads tokio's clock**, so tests in paused time just work. Waiting needs tokio's timer. Only a
//!   limit with a store spawns tasks, for calls that no request waits for.
//!
//! # Features
//!
//! | Feature | What it adds |
//! |---|---|
//! | `axum` | keys from axum's peer address and matched route, and whole URIs inside nested routers |
//! | `tonic` | keys from tonic's peer address, and `NamedService` for the services |
//! | `connections` | the `connections` module: a cap on open connections, in total and for each address |
//! | `retry` | the `retry` module: a retry policy for HTTP and gRPC clients |
//! | `metrics` | counters, gauges and waiting times, named `weir_*`, for the `metrics` recorder that you install |
//! | `quanta` | the CPU's clock for rate limiters |
//! | `serde` | a [`Quota`] from and to JSON or any other format |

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
pub use stats::Stats;
