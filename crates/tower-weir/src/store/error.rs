//! A store's failure.

use std::error::Error;

/// Why a store could not answer. The call may have taken effect all the same.
pub type StoreError = Box<dyn Error + Send + Sync>;
