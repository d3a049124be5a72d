//! Who has which ticket, and when each hold ends. No lock and no clock: `now` is an argument.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use crate::Ticket;

/// Nanoseconds since the stock opened.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(pub(super) u64);

impl Moment {
    pub(super) const OPENING: Self = Self(0);
    pub(super) const NEVER: Self = Self(u64::MAX);

    pub(super) fn plus(self, time: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) number: u64,
    pub(super) quantity: u64,
    /// `None` once sold.
    pub(super) expiry: Option<Moment>,
}

impl Entry {
    pub(super) fn ticket(self, now: impl FnOnce() -> Moment) -> Ticket {
        let expires_in = self.expiry.map(|expiry| Duration::from_nanos(expiry.0.saturating_sub(now().0)));
        Ticket::new(self.number, self.quantity, expires_in)
    }
}

/// Keeps live tickets only. Each covers at least one item, so the stock bounds both maps.
#[derive(Default)]
pub(super) struct Tickets {
    // Buyers choose their ids, so this keeps the standard, collision-resistant hasher.
    entries: HashMap<Arc<str>, Entry>,
    /// The buyer of each held entry, by expiry and ticket number.
    holds: BTreeMap<(Moment, u64), Arc<str>>,
    last_number: u64,
}

impl Tickets {
    pub(super) fn get(&self, buyer: &str) -> Option<Entry> {
        self.entries.get(buyer).copied()
    }

    /// The buyer must have no entry yet.
    pub(super) fn issue(&mut self, buyer: &str, quantity: u64, expiry: Option<Moment>) -> Entry {
        self.last_number += 1;
        let entry = Entry { number: self.last_number, quantity, expiry };
        let buyer = Arc::from(buyer);
        if let Some(expiry) = expiry {
            self.holds.insert((expiry, entry.number), Arc::clone(&buyer));
        }
        self.entries.insert(buyer, entry);
        entry
    }

    pub(super) fn confirm(&mut self, buyer: &str, number: u64) -> Option<Entry> {
        let entry = self.entries.get_mut(buyer).filter(|entry| entry.number == number)?;
        if let Some(expiry) = entry.expiry.take() {
            self.holds.remove(&(expiry, number));
        }
        Some(*entry)
    }

    pub(super) fn remove(&mut self, buyer: &str, number: u64) -> Option<Entry> {
        // Confirming checks the number and drops the hold.
        self.confirm(buyer, number)?;
        self.entries.remove(buyer)
    }

    /// Removes the holds that are over, and returns how many items they covered.
    pub(super) fn expire(&mut self, now: Moment) -> u64 {
        let mut freed = 0;
        while let Some(hold) = self.holds.first_entry().filter(|hold| hold.key().0 <= now) {
            freed += self.entries.remove(&hold.remove()).map_or(0, |entry| entry.quantity);
        }
        freed
    }

    pub(super) fn next_expiry(&self) -> Moment {
        self.holds.first_key_value().map_or(Moment::NEVER, |(&(expiry, _), _)| expiry)
    }
}
