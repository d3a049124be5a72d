use std::time::Duration;

use tower_weir_stock::{MemoryStock, Restocked, Stock, StockError, StockFuture, Ticket, check::MAX_RESTOCKS};
use weir_tests::stock::assert_restock_refused;

#[tokio::test]
async fn sale_at_its_last_restock_still_knows_its_first() {
    let stock = MemoryStock::new(0);
    for id in 0..MAX_RESTOCKS {
        stock.restock(&id.to_string(), 1).await.unwrap();
    }
    assert_restock_refused(stock.restock("one more", 1).await, "100000 restocks");
    assert_eq!(stock.restock("0", 1).await, Ok(Restocked::new(MAX_RESTOCKS as u64, true)));
}

/// Has only the methods of release 0.1.0.
#[derive(Debug)]
struct Empty;

impl Stock for Empty {
    fn claim<'a>(&'a self, _: &'a str, _: u64) -> StockFuture<'a, Ticket> {
        StockFuture::now(Err(StockError::SoldOut { left: 0 }))
    }

    fn hold<'a>(&'a self, buyer: &'a str, quantity: u64, _: Duration) -> StockFuture<'a, Ticket> {
        self.claim(buyer, quantity)
    }

    fn confirm<'a>(&'a self, _: &'a str, _: u64) -> StockFuture<'a, Ticket> {
        StockFuture::now(Err(StockError::NoSuchTicket))
    }

    fn release<'a>(&'a self, _: &'a str, _: u64) -> StockFuture<'a, bool> {
        StockFuture::now(Ok(false))
    }

    fn ticket<'a>(&'a self, _: &'a str) -> StockFuture<'a, Option<Ticket>> {
        StockFuture::now(Ok(None))
    }

    fn left(&self) -> StockFuture<'_, u64> {
        StockFuture::now(Ok(0))
    }

    fn total(&self) -> u64 {
        0
    }
}

#[tokio::test]
async fn stock_written_for_an_earlier_release_says_that_it_cannot_grow() {
    assert_restock_refused(Empty.restock("delivery", 1).await, "cannot grow");
}
