//! The count of items on sale, which named and anonymous buyers both draw on.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::StockError;
use crate::sync::AtomicU64;

#[derive(Debug)]
pub(super) struct Shelf(AtomicU64);

impl Shelf {
    pub(super) fn new(total: u64) -> Self {
        Self(AtomicU64::new(total))
    }

    pub(super) fn left(&self) -> u64 {
        self.0.load(Acquire)
    }

    /// Subtracting first and undoing on failure would let one large order make others see a false "sold out".
    #[inline]
    pub(super) fn take(&self, quantity: u64) -> Result<(), StockError> {
        match self.0.fetch_update(AcqRel, Acquire, |left| left.checked_sub(quantity)) {
            Ok(_) => Ok(()),
            Err(left) => Err(StockError::SoldOut { left }),
        }
    }

    /// Cannot overflow: each item is part of the total, and is here at most once.
    pub(super) fn add(&self, quantity: u64) {
        self.0.fetch_add(quantity, AcqRel);
    }
}

/// Items claimed by [`MemoryStock::take`](crate::MemoryStock::take). Dropping this leaves them sold.
///
/// They cannot be released twice:
///
/// ```compile_fail,E0382
/// let stock = tower_weir_stock::MemoryStock::new(1);
/// let taken = stock.take(1).unwrap();
/// taken.release();
/// taken.release();
/// ```
#[derive(Debug)]
pub struct Taken<'a> {
    pub(super) shelf: &'a Shelf,
    pub(super) quantity: u64,
}

impl Taken<'_> {
    /// Puts the items back on sale.
    pub fn release(self) {
        self.shelf.add(self.quantity);
    }
}
