//! Retries for HTTP and gRPC clients that do not make an overload worse.
//!
//! A [`RetryPolicy`] repeats a request only when that is safe, waits as long as the server asks, and keeps retries to a
//! share of all calls. Every gRPC call is a POST, so say which are safe with
//! [`repeatable_if`](RetryBuilder::repeatable_if).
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
//! | How an attempt ended | What is sent again |
//! |---|---|
//! | a [`Rejection`](crate::Rejection) with a retry delay, from a layer in this process | any request whose body is unread, or a repeatable one |
//! | the connection was refused | the same |
//! | 408, 429, 502, 503, 504, any other error, or a layer's timeout | a repeatable request |
//! | UNAVAILABLE, or RESOURCE_EXHAUSTED with pushback, before any message | a repeatable request |
//! | anything else, or a wait that cannot be read, or negative pushback | nothing |
//!
//! In a [chain](crate::chain), only the service nearest to a failure retries it, and nobody retries a call that was
//! refused by a cut-off.
//!
//! Mount it inside a layer that follows redirects, so that each request is retried on its own.
//! When it gives up, the caller gets the last response or error as it came.

mod body;
mod builder;
mod policy;
mod retryable_failure;
mod service;

pub use body::ReplayBody;
pub use builder::{RetryBuilder, is_idempotent};
pub use policy::{RetryPolicy, RetryStats};
pub use service::Retry;
