//! Level 1: what the layers read of a request, and what they answer.

pub mod key;

pub(crate) mod chain;
pub(crate) mod deadline;
pub(crate) mod priority;
pub(crate) mod protocol;
pub(crate) mod quota;
pub(crate) mod rejection;

mod reason;
