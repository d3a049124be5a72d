//! What the behaviour tests share.

mod calls;

pub use calls::{Backend, MILLISECOND, SECOND, get, reason, send, settle, text};
