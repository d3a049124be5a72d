//! Put a fair line in front of a sale. Visitors are let in first come, first served, at a rate that you set.
//!
//! ```
//! use std::time::Duration;
//! use axum::{Router, routing::post};
//! use tower_weir::key;
//! use tower_weir_waiting_room::WaitingRoomLayer;
//!
//! let room = WaitingRoomLayer::builder()
//!     .key(key::header("x-user-id"))
//!     .rate(200, Duration::from_secs(1))
//!     .build()?;
//! let app: Router = Router::new().route("/buy", post("bought")).layer(room);
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```
//!
//! While there is room, visitors pass at once. Otherwise each gets a 503 with a signed ticket, in a cookie and in the
//! `weir-ticket` header, and is told when to ask again. A visitor who is let in gets a pass for the next requests.
//!
//! Mount the room inside your sign-in and outside your rate limits, so that asking again spends no quota.
//!
//! | Feature | What it adds |
//! |---|---|
//! | `redis` | one line for a whole fleet: give a `tower_weir_redis::Redis` to [`WaitingRoomBuilder::store`] |
//! | `metrics` | the `weir_room_*` metrics, for the `metrics` recorder that you install |

#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod answer;
mod builder;
mod carrier;
mod client;
mod clock;
mod layer;
mod line;
mod notice;
mod pace;
mod room;
mod stats;
mod store;
mod ticket;
mod used_places;

pub use answer::Page;
pub use builder::WaitingRoomBuilder;
pub use layer::WaitingRoomLayer;
pub use notice::Notice;
pub use stats::RoomStats;
pub use store::LineStore;
