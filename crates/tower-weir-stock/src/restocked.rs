/// The outcome of a [`Stock::restock`](crate::Stock::restock) whose items are in the sale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restocked {
    total: u64,
    is_repeat: bool,
}

impl Restocked {
    /// Describes an outcome, for implementations of [`Stock`](crate::Stock).
    pub fn new(total: u64, is_repeat: bool) -> Self {
        Self { total, is_repeat }
    }

    /// The sale's total when the stock answered: the items that it opened with, plus every restock so far.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Whether an earlier call with this id had already added the items, so that this call changed nothing.
    pub fn is_repeat(&self) -> bool {
        self.is_repeat
    }
}
