use std::time::Duration;

/// The record of a buyer's items, sold or held. It shows their state at the time when the stock answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    number: u64,
    quantity: u64,
    expires_in: Option<Duration>,
}

impl Ticket {
    /// Describes a ticket, for implementations of [`Stock`](crate::Stock). `expires_in` is `None` for a sale.
    pub fn new(number: u64, quantity: u64, expires_in: Option<Duration>) -> Self {
        Self { number, quantity, expires_in }
    }

    /// The ticket's number, which the sale never issues again. It is easy to guess, so do not treat it as a secret.
    ///
    /// It is not a seat number: items that come back on sale get new numbers, which can exceed the total.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// How many items the ticket covers.
    pub fn quantity(&self) -> u64 {
        self.quantity
    }

    /// The time left to confirm a hold, or `None` once the items are sold.
    pub fn expires_in(&self) -> Option<Duration> {
        self.expires_in
    }
}
