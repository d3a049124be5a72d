//! A stack as one layer, whose services follow reloads.

mod erased;
mod mount;
mod service;

pub use erased::{StackBody, StackFuture};
pub(crate) use mount::Mount;
pub use service::{Stack, StackService};
