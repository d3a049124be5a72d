//! Sells a limited number of identical items to a crowd, and never sells more than there are.
//!
//! [`Stock::claim`] sells items to a buyer and returns a [`Ticket`]. A buyer who asks again gets the same ticket, so a
//! double click or a retry buys nothing twice. If a later step can fail, such as a payment, call [`Stock::hold`]
//! instead: the items go back on sale unless you [`confirm`](Stock::confirm) in time. [`Stock::restock`] adds items.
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
//!
//! stock.restock("delivery-1", 10).await?;
//! assert_eq!((stock.total(), stock.left().await?), (13, 10));
//! # Ok(())
//! # }
//! ```
//!
//! [`MemoryStock`] serves one process. To share a sale among several, use `RedisStock` from `tower-weir-redis`.

mod bounds;
pub mod check;
mod error;
mod future;
mod memory;
mod restocked;
mod stock;
mod sync;
mod ticket;

pub use error::StockError;
pub use future::StockFuture;
pub use memory::{MemoryStock, Taken};
pub use restocked::Restocked;
pub use stock::Stock;
pub use ticket::Ticket;
