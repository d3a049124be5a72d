//! Level 2: the rate algorithms, and what one key has spent. Nothing here locks, waits or reads a clock.

pub(crate) mod account;
pub(crate) mod algorithm;
mod carry_over;
pub(crate) mod plan;
pub(crate) mod rule;
#[cfg(feature = "serde")]
mod spelling;
mod trial;
