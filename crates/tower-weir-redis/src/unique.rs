//! Numbers that tell processes apart.

use std::hash::{BuildHasher, RandomState};

/// The system seeds this, so neither a seed of the application nor starting together makes one repeat.
pub(crate) fn number() -> u64 {
    RandomState::new().hash_one(())
}
