//! A stock of identical items that never oversells, however large the crowd.
//!
//! A buyer has at most one [`Ticket`], and asking again returns it, so a double click or a retry buys nothing twice.
//! If anything can fail between taking an item and selling it, such as a payment, use [`Stock::hold`]: the item goes
//! back on sale by itself unless you [`confirm`](Stock::confirm).
//!
//! ```
//! use std::{sync::Arc, time::Duration};
//! use tower_weir_stock::{MemoryStock, Stock, StockError};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), StockError> {
//! let stock: Arc<dyn Stock> = Arc::new(MemoryStock::new(3));
//!
//! let ticket = stock.claim("ada", 1).await?;
//! assert_eq!(stock.claim("ada", 1).await?, ticket);
//!
//! let checkout = Duration::from_secs(600);
//! let paid = stock.hold("bo", 1, checkout).await?;
//! let abandoned = stock.hold("cy", 1, checkout).await?;
//! stock.confirm("bo", paid.number()).await?;
//! assert_eq!(stock.claim("di", 1).await, Err(StockError::SoldOut { left: 0 }));
//!
//! tokio::time::sleep(checkout).await;
//! assert_eq!(stock.confirm("cy", abandoned.number()).await, Err(StockError::NoSuchTicket));
//! assert_eq!(stock.claim("di", 1).await?.number(), 4);
//! # Ok(())
//! # }
//! ```
//!
//! Where buyers need no name, [`MemoryStock::take`] claims with one compare-and-swap.

mod bounds;
pub mod check;
mod error;
mod future;
mod memory;
mod stock;
mod sync;
mod ticket;

pub use error::StockError;
pub use future::StockFuture;
pub use memory::{MemoryStock, Taken};
pub use stock::Stock;
pub use ticket::Ticket;
