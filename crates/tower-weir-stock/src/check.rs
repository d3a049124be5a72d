//! The limits on a stock's arguments.
//!
//! If you implement [`Stock`](crate::Stock), call these checks first, so that your stock refuses the same input as
//! the others.

use std::time::Duration;

use crate::StockError;
pub use crate::bounds::{MAX_BUYER_BYTES, MAX_HOLD, MAX_RESTOCK_ID_BYTES, MAX_RESTOCKS, MIN_HOLD};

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

/// Accepts any text of 1 to [`MAX_RESTOCK_ID_BYTES`] bytes.
pub fn restock_id(id: &str) -> Result<(), StockError> {
    match id.len() {
        1..=MAX_RESTOCK_ID_BYTES => Ok(()),
        bytes => Err(StockError::InvalidRestockId { bytes }),
    }
}
