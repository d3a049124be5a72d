//! Who may have a ticket on one server. Everyone else can hear "sold out" without a call.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

/// Ended tickets that a list may keep, beyond as many as are live, before it is read anew.
const SLACK: u64 = 1024;

/// Hashes of buyers' ids. A collision, or a ticket that has since ended, costs only a call to the server.
#[derive(Default)]
pub(super) struct Winners {
    hasher: RandomState,
    hashes: HashSet<u64>,
    /// The server's count of issued tickets, as far as they have been read.
    cursor: u64,
}

impl Winners {
    pub(super) fn may_include(&self, buyer: &str) -> bool {
        self.hashes.contains(&self.hasher.hash_one(buyer))
    }

    pub(super) fn cursor(&self) -> u64 {
        self.cursor
    }

    pub(super) fn add(&mut self, buyers: &[String], cursor: u64) {
        self.hashes.extend(buyers.iter().map(|buyer| self.hasher.hash_one(buyer)));
        self.cursor = cursor;
    }

    pub(super) fn is_bloated(&self, live_tickets: u64) -> bool {
        self.hashes.len() as u64 > live_tickets.saturating_mul(2).saturating_add(SLACK)
    }
}
