//! Retry HTTP and gRPC calls without making an overload worse.
//!
//! ```
//! use tower::{ServiceBuilder, ServiceExt, service_fn};
//! use tower_weir::retry::{ReplayBody, RetryPolicy};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), tower::BoxError> {
//! # let transport = service_fn(|_: http::Request<ReplayBody<String>>| async {
//! #     Ok::<_, std::io::Error>(http::Response::new(()))
//! # });
//! let retry = RetryPolicy::builder().max_attempts(4).build()?;
//! let client = ServiceBuilder::new().layer(retry).service(transport);
//! let response = client.oneshot(http::Request::new(String::new())).await?;
//! # Ok(())
//! # }
//! ```
//!
//! A [`RetryPolicy`] retries a request only when that is safe, waits as long as the server asks, and limits retries to
//! a share of all calls. When it gives up, the caller gets the last response or error unchanged.
//!
//! A request is *repeatable* if running it twice is harmless, which by default means that it [is
//! idempotent](is_idempotent). Every gRPC call is a POST, so name the safe methods with
//! [`repeatable_if`](RetryBuilder::repeatable_if).
//!
//! | How the attempt ended | Which requests are retried |
//! |---|---|
//! | a layer in this process refused it, with a retry delay | repeatable ones, and any whose body is unread |
//! | the connection was refused | repeatable ones, and any whose body is unread |
//! | 408, 429, 502, 503, 504, any other error, or a layer's timeout | repeatable ones |
//! | UNAVAILABLE, or RESOURCE_EXHAUSTED with pushback, before any message | repeatable ones |
//! | the server asked for a delay that cannot be parsed, or sent negative pushback | none |
//! | anything else | none |
//!
//! Pushback is gRPC's `grpc-retry-pushback-ms` header.
//!
//! In a [chain](crate::chain), only the service nearest to a failure retries it, and no service retries a call that was
//! refused by a cut-off.
//!
//! If you follow redirects, mount the policy inside the layer that does so. Each request is then retried on its own.

mod body;
mod builder;
mod policy;
mod retryable_failure;
mod service;

pub use body::ReplayBody;
pub use builder::{RetryBuilder, is_idempotent};
pub use policy::{RetryPolicy, RetryStats};
pub use service::Retry;
