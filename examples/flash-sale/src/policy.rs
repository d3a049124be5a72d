//! The wiring for `--policy`: the layers come from a file, and follow it.

use std::path::Path;

use tower_weir_policy::{Policy, PolicyError};
use tower_weir_redis::RedisLimits;

use crate::sign_in::user_key;

pub(crate) fn watch(file: &Path, fleet: Option<RedisLimits>) -> Result<Policy, PolicyError> {
    let names = Policy::builder().key("user", user_key());
    // The file names no store, so it serves with Redis and without.
    match fleet {
        Some(store) => names.default_store(store).watch(file),
        None => names.watch(file),
    }
}
