//! Limit how many connections are open, in total and per client address.
//!
//! ```no_run
//! use tokio::net::TcpListener;
//! use tower_weir::connections::ConnectionLimit;
//!
//! # async fn serve() -> Result<(), tower::BoxError> {
//! let limit = ConnectionLimit::builder().limit(10_000).limit_per_address(100).build()?;
//! let mut listener = limit.listener(TcpListener::bind("127.0.0.1:3000").await?);
//! loop {
//!     let (connection, peer) = listener.accept().await;
//!     // Serve it. Its place is free again when it is dropped.
//! }
//! # }
//! ```
//!
//! A layer sees only requests, so it cannot stop a client that opens connections and sends nothing. This limit works in
//! the listener instead, and closes an excess connection before reading from it. It never closes a connection that it
//! has admitted, so give the server an idle timeout as well.
//!
//! | Server | How to use the [`LimitedListener`] |
//! |---|---|
//! | axum | `axum::serve(listener.into_axum(), app)`, with the `axum` feature |
//! | tonic | `serve_with_incoming(listener)`, with the `tonic` feature |
//! | hyper | call [`accept`](LimitedListener::accept) in your loop |

mod builder;
mod connection;
mod limit;
mod listener;
#[cfg(test)]
mod loom_tests;

pub use builder::ConnectionLimitBuilder;
pub use connection::Connection;
pub use limit::{ConnectionLimit, ConnectionPermit};
pub use listener::LimitedListener;
