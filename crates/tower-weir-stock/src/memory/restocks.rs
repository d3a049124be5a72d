//! Which restocks a sale has had, so that a repeat adds nothing.

use std::collections::HashMap;

use crate::StockError;
use crate::bounds::MAX_RESTOCKS;

/// The quantity of each restock, by its id.
#[derive(Default)]
pub(super) struct Restocks(HashMap<Box<str>, u64>);

impl Restocks {
    /// Records a restock of a sale that has `total` items so far. Answers `false` for a repeat.
    pub(super) fn record(&mut self, id: &str, quantity: u64, total: u64) -> Result<bool, StockError> {
        let room = u64::MAX - total;
        let cause = match self.0.get(id) {
            Some(&first) if first == quantity => return Ok(false),
            Some(first) => format!("restock {id:?} was for {first} items, not {quantity}; use a new id"),
            None if self.0.len() >= MAX_RESTOCKS => {
                format!("the sale has had {MAX_RESTOCKS} restocks; open a new sale")
            }
            None if quantity > room => format!("the sale has room for {room} more items, not {quantity}; add fewer"),
            None => {
                self.0.insert(id.into(), quantity);
                return Ok(true);
            }
        };
        Err(StockError::RestockRefused { cause })
    }
}
