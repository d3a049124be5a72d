use std::{error::Error, fmt, time::Duration};

use crate::bounds::{MAX_BUYER_BYTES, MAX_HOLD, MAX_RESTOCK_ID_BYTES, MIN_HOLD};

/// Why a call to a [`Stock`](crate::Stock) failed. Only after [`Unavailable`](Self::Unavailable) may it have taken effect.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StockError {
    /// Fewer items are on sale than were asked for. A release, an expired hold or a restock can bring more.
    SoldOut {
        /// How many were on sale.
        left: u64,
    },
    /// The store gave no certain answer, and the call may or may not have taken effect. Repeat the call.
    Unavailable {
        /// What went wrong, for the operator.
        cause: String,
    },
    /// The buyer has no live ticket with that number: it expired, was released, or was never theirs.
    NoSuchTicket,
    /// The buyer id is empty, or longer than [`MAX_BUYER_BYTES`].
    InvalidBuyer {
        /// The length of the id.
        bytes: usize,
    },
    /// The quantity is 0.
    ZeroQuantity,
    /// The hold time is below [`MIN_HOLD`] or above [`MAX_HOLD`].
    InvalidHold {
        /// The time that was asked for.
        time: Duration,
    },
    /// The id of a restock is empty, or longer than [`MAX_RESTOCK_ID_BYTES`].
    InvalidRestockId {
        /// The length of the id.
        bytes: usize,
    },
    /// A restock added nothing, and repeating it will not help. Its id was used with another quantity, the sale is at
    /// one of its limits or does not exist, or this kind of stock cannot grow.
    RestockRefused {
        /// Which of these it is, and what to do about it.
        cause: String,
    },
}

impl fmt::Display for StockError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SoldOut { left: 0 } => f.write_str("sold out"),
            Self::SoldOut { left } => write!(f, "only {left} left; ask for fewer"),
            Self::Unavailable { cause } => write!(f, "the stock is unavailable ({cause}); try again"),
            Self::NoSuchTicket => f.write_str("the ticket expired, was released or is not this buyer's; claim anew"),
            Self::InvalidBuyer { bytes } => {
                write!(f, "the buyer id is {bytes} bytes long; use 1 to {MAX_BUYER_BYTES} bytes")
            }
            Self::ZeroQuantity => f.write_str("the quantity is 0; ask for at least 1"),
            Self::InvalidHold { time } => write!(f, "the hold time is {time:?}; use {MIN_HOLD:?} to {MAX_HOLD:?}"),
            Self::InvalidRestockId { bytes } => {
                write!(f, "the restock id is {bytes} bytes long; use 1 to {MAX_RESTOCK_ID_BYTES} bytes")
            }
            Self::RestockRefused { cause } => write!(f, "no items were added: {cause}"),
        }
    }
}

impl Error for StockError {}
