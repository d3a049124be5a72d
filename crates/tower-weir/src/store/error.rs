//! A store's failure.

use std::error::Error;

/// The error of a store that could not answer. The call may still have taken effect.
pub type StoreError = Box<dyn Error + Send + Sync>;
