//! Caps open connections, in total and for each address.
//!
//! A layer sees only requests, so it cannot stop a client that opens connections and sends nothing. This cap sits in
//! the listener, and closes a connection over it before reading a byte. It never closes one that it has admitted, so
//! give the server a timeout for idle connections too.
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
//! | Server | How to mount the [`LimitedListener`] |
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
