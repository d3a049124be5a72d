use std::{fmt::Debug, time::Duration};

use crate::{Restocked, StockError, StockFuture, Ticket};

/// A limited number of identical items, sold to named buyers. Any implementation fits in an `Arc<dyn Stock>`.
///
/// Every implementation keeps these promises:
///
/// - Each item is on sale, held or sold, and only one of these.
/// - A buyer has at most one live ticket, and no ticket number is ever issued twice.
/// - Every call is safe to repeat. One that was dropped, or that ended in [`Unavailable`], may or may not have taken
///   effect; repeat it to find out.
/// - [`SoldOut`] is certain. If the items might exist on a server that cannot be reached, the answer is
///   [`Unavailable`].
/// - Arguments outside the limits in [`check`](crate::check) are refused, and change nothing.
///
/// A method that a later release adds will have a default, so an implementation goes on compiling.
///
/// [`SoldOut`]: StockError::SoldOut
/// [`Unavailable`]: StockError::Unavailable
pub trait Stock: Debug + Send + Sync {
    /// Sells `quantity` items to `buyer`, all or none.
    ///
    /// A buyer who has a ticket gets that one, with its original quantity, even after the stock has sold out.
    /// If it was a hold it is confirmed, so success always means sold.
    fn claim<'a>(&'a self, buyer: &'a str, quantity: u64) -> StockFuture<'a, Ticket>;

    /// Sets `quantity` items aside for `buyer`, all or none. They go back on sale after `time` unless confirmed.
    ///
    /// A buyer who has a ticket gets that one unchanged: asking again does not extend a hold.
    fn hold<'a>(&'a self, buyer: &'a str, quantity: u64, time: Duration) -> StockFuture<'a, Ticket>;

    /// Turns the hold with this ticket `number` into a sale. A ticket that is already sold is returned as it is.
    ///
    /// Once the hold has expired this fails with [`NoSuchTicket`](StockError::NoSuchTicket), even if its
    /// items are still on sale.
    fn confirm<'a>(&'a self, buyer: &'a str, number: u64) -> StockFuture<'a, Ticket>;

    /// Cancels a ticket, held or sold, and puts its items back on sale. The buyer may then claim anew.
    ///
    /// Answers `false`, and changes nothing, if `buyer` has no live ticket with this `number`. So a late duplicate
    /// cannot cancel the buyer's next ticket.
    fn release<'a>(&'a self, buyer: &'a str, number: u64) -> StockFuture<'a, bool>;

    /// Looks up the live ticket of `buyer`, without claiming anything.
    fn ticket<'a>(&'a self, buyer: &'a str) -> StockFuture<'a, Option<Ticket>>;

    /// How many items are on sale now: neither sold nor under an unexpired hold.
    fn left(&self) -> StockFuture<'_, u64>;

    /// How many items the sale has had: those that it opened with, plus every restock.
    ///
    /// This makes no call to a store. To count a restock that another process made, call [`left`](Self::left) first.
    fn total(&self) -> u64;

    /// Puts `quantity` more items on sale, all or none. Once this returns, no instance of the sale answers "sold out"
    /// until they are gone.
    ///
    /// `id` names this restock: the number of a delivery note, for example. Calling again with the same id and
    /// quantity adds nothing, even from another process, so repeat the call after [`Unavailable`]. The same id with
    /// another quantity is [`RestockRefused`]. So is a restock beyond the store's largest total, or beyond the first
    /// [`MAX_RESTOCKS`](crate::check::MAX_RESTOCKS).
    ///
    /// The default always answers [`RestockRefused`]. A stock that wraps another should pass the call on.
    ///
    /// [`Unavailable`]: StockError::Unavailable
    /// [`RestockRefused`]: StockError::RestockRefused
    fn restock<'a>(&'a self, id: &'a str, quantity: u64) -> StockFuture<'a, Restocked> {
        let _ = (id, quantity);
        let cause = "this stock cannot grow; implement `Stock::restock` for it".to_owned();
        StockFuture::now(Err(StockError::RestockRefused { cause }))
    }
}
