//! What one survey of all the servers found, and what follows from it. No I/O.

use std::cmp::Reverse;
use std::time::Duration;

use tokio::time::Instant;
use tower_weir_stock::StockError;

/// One server's counts at one moment.
pub(super) struct Reading {
    pub(super) left: u64,
    /// For how long the server promises that it will neither sell nor send what comes back to it.
    pub(super) leased_until: Instant,
    /// For each server, all that was ever sent to it and all that was ever got from it.
    pub(super) moved: Vec<[u64; 2]>,
}

/// Items that have left one server. Crediting them twice adds them once.
#[derive(Clone, Copy)]
pub(super) struct Parcel {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) ever_sent: u64,
    pub(super) items: u64,
}

pub(super) struct View {
    pub(super) started: Instant,
    readings: Vec<Result<Reading, StockError>>,
    /// The items on or between the servers that answered. One that moved during the survey can count twice, but none
    /// is missed.
    within_reach: u64,
    /// Until then no ticket can be issued, on any server that answered.
    bare_until: Instant,
}

impl View {
    pub(super) fn new(started: Instant, lease: Duration, readings: Vec<Result<Reading, StockError>>) -> Self {
        let mut view = Self { started, readings, within_reach: 0, bare_until: started };
        let shelved = view.answers().map(|(_, reading)| reading.left);
        view.within_reach = shelved.chain(view.parcels().map(|parcel| parcel.items)).fold(0, u64::saturating_add);
        if view.is_bare() {
            view.bare_until = view.answers().map(|(_, reading)| reading.leased_until).min().unwrap_or(started + lease);
        }
        view
    }

    fn answers(&self) -> impl Iterator<Item = (usize, &Reading)> {
        self.readings.iter().enumerate().filter_map(|(place, reading)| Some((place, reading.as_ref().ok()?)))
    }

    /// Each pair of servers that answered, with what the first has sent and what the second has got.
    fn routes(&self) -> impl Iterator<Item = (usize, usize, u64, u64)> {
        self.answers().flat_map(|(from, giver)| {
            self.answers()
                .filter_map(move |(to, taker)| Some((from, to, giver.moved.get(to)?[0], taker.moved.get(from)?[1])))
        })
    }

    /// What is on its way, or was dropped by an instance that died or lost a reply.
    pub(super) fn parcels(&self) -> impl Iterator<Item = Parcel> {
        let unfinished = self.routes().filter(|(_, _, sent, got)| sent > got);
        unfinished.map(|(from, to, ever_sent, got)| Parcel { from, to, ever_sent, items: ever_sent - got })
    }

    /// The servers that have items, richest first.
    pub(super) fn givers(&self) -> Vec<usize> {
        let mut givers: Vec<_> = self.answers().filter(|(_, reading)| reading.left > 0).collect();
        givers.sort_by_key(|(_, reading)| Reverse(reading.left));
        givers.into_iter().map(|(place, _)| place).collect()
    }

    pub(super) fn is_bare(&self) -> bool {
        self.within_reach == 0
    }

    /// Whether the view is true now, and not only when it was taken.
    pub(super) fn is_leased(&self) -> bool {
        Instant::now() < self.bare_until
    }

    fn failure(&self) -> Option<StockError> {
        self.readings.iter().find_map(|reading| reading.as_ref().err().cloned())
    }

    /// The answer for a buyer without a ticket, unless `quantity` items are within reach.
    pub(super) fn refusal(&self, quantity: u64) -> Option<StockError> {
        (self.within_reach < quantity)
            .then(|| self.failure().unwrap_or(StockError::SoldOut { left: self.within_reach }))
    }

    /// The items on sale, with each that moved during the survey counted once.
    pub(super) fn left(&self) -> Result<u64, StockError> {
        let counted_twice =
            self.routes().map(|(_, _, sent, got)| got.saturating_sub(sent)).fold(0, u64::saturating_add);
        self.failure().map_or(Ok(self.within_reach.saturating_sub(counted_twice)), Err)
    }
}
