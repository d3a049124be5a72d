//! The stock of one process.

#[cfg(test)]
mod loom_tests;
mod restocks;
mod shelf;
mod tickets;

use std::{
    fmt,
    sync::atomic::Ordering::{Acquire, Release},
    time::Duration,
};

use tokio::time::Instant;

use crate::sync::{AtomicU64, RwLock, RwLockReadGuard};
use crate::{Restocked, Stock, StockError, StockFuture, Ticket, check};
use restocks::Restocks;
use shelf::Shelf;
pub use shelf::Taken;
use tickets::{Moment, Tickets};

/// A [`Stock`] in this process's memory. A restart forgets every sale.
///
/// It keeps only live tickets and the ids of restocks, so its memory grows with the stock and not with the crowd.
/// Tickets are numbered from 1 in order of issue. The total, with all restocks, can reach `u64::MAX`.
///
/// Holds follow tokio's clock, but need no runtime and no background task. The items of an expired hold go back on
/// sale during the next call that needs them.
pub struct MemoryStock {
    /// Changes only under the lock of `restocks`.
    total: AtomicU64,
    restocks: RwLock<Restocks>,
    shelf: Shelf,
    tickets: RwLock<Tickets>,
    /// A copy of [`Tickets::next_expiry`] that can be read without the lock.
    next_expiry: AtomicU64,
    opened: Instant,
}

impl MemoryStock {
    /// Opens a sale of `total` items. With 0 it is sold out from the start.
    pub fn new(total: u64) -> Self {
        Self {
            total: AtomicU64::new(total),
            restocks: RwLock::default(),
            shelf: Shelf::new(total),
            tickets: RwLock::default(),
            next_expiry: AtomicU64::new(Moment::NEVER.0),
            opened: Instant::now(),
        }
    }

    /// Sells `quantity` items without naming a buyer, all or none.
    ///
    /// This is lock-free, unless too few items are on sale and an expired hold has to be collected. Unlike
    /// [`Stock::claim`], it buys again each time it is called.
    ///
    /// ```
    /// let stock = tower_weir_stock::MemoryStock::new(2);
    /// let pair = stock.take(2)?;
    /// assert!(stock.take(1).is_err());
    /// pair.release();
    /// assert!(stock.take(1).is_ok());
    /// # Ok::<(), tower_weir_stock::StockError>(())
    /// ```
    #[inline]
    pub fn take(&self, quantity: u64) -> Result<Taken<'_>, StockError> {
        check::quantity(quantity)?;
        self.shelf.take(quantity).or_else(|_| {
            // Look again even if nothing is due: another thread may just have collected it.
            self.collect_expired();
            self.shelf.take(quantity)
        })?;
        Ok(Taken { shelf: &self.shelf, quantity })
    }

    fn now(&self) -> Moment {
        Moment::OPENING.plus(self.opened.elapsed())
    }

    /// The time, if a hold has expired by now. Without holds the clock is not read.
    #[inline]
    fn overdue(&self) -> Option<Moment> {
        let next = Moment(self.next_expiry.load(Acquire));
        (next != Moment::NEVER).then(|| self.now()).filter(|&now| next <= now)
    }

    #[inline]
    fn collect_expired(&self) {
        if self.overdue().is_some() {
            self.write(|_| ());
        }
    }

    fn read(&self) -> RwLockReadGuard<'_, Tickets> {
        self.collect_expired();
        self.tickets.read()
    }

    /// Changes the tickets, after clearing out expired holds.
    fn write<T>(&self, change: impl FnOnce(&mut Tickets) -> T) -> T {
        let mut tickets = self.tickets.write();
        if let Some(now) = self.overdue() {
            self.shelf.add(tickets.expire(now));
        }
        let outcome = change(&mut tickets);
        // Stored last: whoever sees that nothing is due also sees the expired items on the shelf.
        self.next_expiry.store(tickets.next_expiry().0, Release);
        outcome
    }

    /// A hold if `hold` is given, else a sale.
    fn issue(&self, buyer: &str, quantity: u64, hold: Option<Duration>) -> Result<Ticket, StockError> {
        check::buyer(buyer)?;
        check::quantity(quantity)?;
        hold.map_or(Ok(()), check::hold)?;

        // The crowd, which is too late or is asking again, shares the lock. Both facts are read under it, or a
        // buyer's two requests could race and one hear "sold out" because the other took the last item.
        let (existing, left) = {
            let tickets = self.read();
            (tickets.get(buyer), self.shelf.left())
        };
        let entry = match existing {
            None if left < quantity => return Err(StockError::SoldOut { left }),
            Some(entry) if hold.is_some() || entry.expiry.is_none() => entry,
            _ => self.write(|tickets| match tickets.get(buyer) {
                Some(entry) if hold.is_some() => Ok(entry),
                Some(entry) => tickets.confirm(buyer, entry.number).ok_or(StockError::NoSuchTicket),
                None => {
                    self.shelf.take(quantity)?;
                    Ok(tickets.issue(buyer, quantity, hold.map(|time| self.now().plus(time))))
                }
            })?,
        };
        Ok(entry.ticket(|| self.now()))
    }
}

impl Stock for MemoryStock {
    fn claim<'a>(&'a self, buyer: &'a str, quantity: u64) -> StockFuture<'a, Ticket> {
        StockFuture::now(self.issue(buyer, quantity, None))
    }

    fn hold<'a>(&'a self, buyer: &'a str, quantity: u64, time: Duration) -> StockFuture<'a, Ticket> {
        StockFuture::now(self.issue(buyer, quantity, Some(time)))
    }

    fn confirm<'a>(&'a self, buyer: &'a str, number: u64) -> StockFuture<'a, Ticket> {
        StockFuture::now(check::buyer(buyer).and_then(|()| {
            let entry = self.write(|tickets| tickets.confirm(buyer, number)).ok_or(StockError::NoSuchTicket)?;
            Ok(entry.ticket(|| self.now()))
        }))
    }

    fn release<'a>(&'a self, buyer: &'a str, number: u64) -> StockFuture<'a, bool> {
        StockFuture::now(check::buyer(buyer).map(|()| {
            self.write(|tickets| tickets.remove(buyer, number).map(|entry| self.shelf.add(entry.quantity))).is_some()
        }))
    }

    fn ticket<'a>(&'a self, buyer: &'a str) -> StockFuture<'a, Option<Ticket>> {
        StockFuture::now(check::buyer(buyer).map(|()| self.read().get(buyer).map(|entry| entry.ticket(|| self.now()))))
    }

    fn left(&self) -> StockFuture<'_, u64> {
        self.collect_expired();
        StockFuture::now(Ok(self.shelf.left()))
    }

    fn total(&self) -> u64 {
        self.total.load(Acquire)
    }

    fn restock<'a>(&'a self, id: &'a str, quantity: u64) -> StockFuture<'a, Restocked> {
        StockFuture::now(check::restock_id(id).and(check::quantity(quantity)).and_then(|()| {
            // Held to the end, so that a repeat cannot return before the items are on sale.
            let mut restocks = self.restocks.write();
            let is_new = restocks.record(id, quantity, self.total())?;
            if is_new {
                // The total first, so that nobody counts more items on sale than there are.
                self.total.store(self.total() + quantity, Release);
                self.shelf.add(quantity);
            }
            Ok(Restocked::new(self.total(), !is_new))
        }))
    }
}

// Written by hand to keep buyers' ids out of logs.
impl fmt::Debug for MemoryStock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStock").field("total", &self.total()).finish_non_exhaustive()
    }
}
