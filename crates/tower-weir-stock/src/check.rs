//! The limits on arguments. Every [`Stock`](crate::Stock) calls these checks, so that all refuse the same input.

use std::time::Duration;

use crate::StockError;
pub use crate::bounds::{MAX_BUYER_BYTES, MAX_HOLD, MIN_HOLD};

/// Accepts any text of 1 to [`MAX_BUYER_BYTES`] bytes.
#[inline]
pub fn buyer(id: &str) -> Result<(), StockError> {
    match id.len() {
        1..=MAX_BUYER_BYTES => Ok(()),
        bytes => Err(StockError::InvalidBuyer { bytes }),
    }
}

/// Accepts any quantity but 0.
#[inline]
pub fn quantity(quantity: u64) -> Result<(), StockError> {
    if quantity == 0 { Err(StockError::ZeroQuantity) } else { Ok(()) }
}

/// Accepts a time from [`MIN_HOLD`] to [`MAX_HOLD`].
#[inline]
pub fn hold(time: Duration) -> Result<(), StockError> {
    if (MIN_HOLD..=MAX_HOLD).contains(&time) { Ok(()) } else { Err(StockError::InvalidHold { time }) }
}
