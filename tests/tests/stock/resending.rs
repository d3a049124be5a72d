//! A stock that answers late and delivers every command twice, as a client does after a lost reply.

use std::time::Duration;

use tower_weir_stock::{MemoryStock, Restocked, Stock, StockFuture, Ticket};

#[derive(Debug)]
pub(crate) struct Resending(MemoryStock);

impl Resending {
    pub(crate) fn new(total: u64) -> Self {
        Self(MemoryStock::new(total))
    }
}

fn twice<'a, T: Send + 'a>(send: impl Fn() -> StockFuture<'a, T> + Send + 'a) -> StockFuture<'a, T> {
    StockFuture::later(async move {
        let _lost = send().await;
        tokio::task::yield_now().await;
        send().await
    })
}

impl Stock for Resending {
    fn claim<'a>(&'a self, buyer: &'a str, quantity: u64) -> StockFuture<'a, Ticket> {
        twice(move || self.0.claim(buyer, quantity))
    }

    fn hold<'a>(&'a self, buyer: &'a str, quantity: u64, time: Duration) -> StockFuture<'a, Ticket> {
        twice(move || self.0.hold(buyer, quantity, time))
    }

    fn confirm<'a>(&'a self, buyer: &'a str, number: u64) -> StockFuture<'a, Ticket> {
        twice(move || self.0.confirm(buyer, number))
    }

    fn release<'a>(&'a self, buyer: &'a str, number: u64) -> StockFuture<'a, bool> {
        // Only the first copy can answer `true`, so a store that resends has to keep that answer.
        StockFuture::later(
            async move { Ok(self.0.release(buyer, number).await? | self.0.release(buyer, number).await?) },
        )
    }

    fn ticket<'a>(&'a self, buyer: &'a str) -> StockFuture<'a, Option<Ticket>> {
        twice(move || self.0.ticket(buyer))
    }

    fn left(&self) -> StockFuture<'_, u64> {
        twice(|| self.0.left())
    }

    fn total(&self) -> u64 {
        self.0.total()
    }

    fn restock<'a>(&'a self, id: &'a str, quantity: u64) -> StockFuture<'a, Restocked> {
        StockFuture::later(async move {
            let first = self.0.restock(id, quantity).await?;
            Ok(Restocked::new(self.0.restock(id, quantity).await?.total(), first.is_repeat()))
        })
    }
}
