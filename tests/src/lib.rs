//! What the behaviour tests share.

pub mod backlog;
pub mod budgets;
#[cfg(feature = "servers")]
pub mod chromium;
pub mod grpc;
pub mod log;
pub mod loopback;
pub mod room;
#[cfg(feature = "servers")]
pub mod servers;
pub mod sockets;
pub mod stock;

mod calls;
mod dial;

pub use calls::{Backend, MILLISECOND, SECOND, get, reason, send, settle, text};
pub use dial::Dial;

#[cfg(doctest)]
mod manual {
    include!(concat!(env!("OUT_DIR"), "/manual.rs"));
}
