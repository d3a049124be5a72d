//! Level 0: what every other module builds on.

pub(crate) mod atomic;
pub(crate) mod clock;
pub(crate) mod config;
pub(crate) mod name;
pub(crate) mod sync;
