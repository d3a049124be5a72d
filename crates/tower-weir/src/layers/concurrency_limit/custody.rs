//! A slot that has a lease, or that can outlive its request.

use std::sync::{Arc, OnceLock};

use super::fleet::HeldLease;
use super::pool::{HoldId, Pool};
use crate::base::clock::Nanos;
use crate::keyed::KeyLocation;

/// The request shares it with any handler that takes the slot along. The last of them gives the slot back.
pub(super) struct Custody {
    pool: Arc<Pool>,
    key: Option<KeyLocation>,
    hold: OnceLock<HoldId>,
    /// Released after the pool's slot, so that whoever is granted the lease next finds room in the pool.
    lease: Option<HeldLease>,
    /// Whether the handler may take it.
    pub(super) is_offered: bool,
}

impl Custody {
    /// For a request that the pool has given a slot.
    pub(super) fn new(pool: Arc<Pool>, key: Option<KeyLocation>, lease: Option<HeldLease>) -> Arc<Self> {
        Arc::new(Self { pool, key, hold: OnceLock::new(), lease, is_offered: false })
    }

    /// Keeps the slot past the response's head, for no longer than `max`.
    pub(super) fn hold(&self, max: Nanos) -> HoldId {
        *self.hold.get_or_init(|| {
            self.lease.iter().for_each(|lease| lease.end_after(max));
            self.pool.hold(max, self.key)
        })
    }
}

impl Drop for Custody {
    fn drop(&mut self) {
        self.pool.vacate(self.key, self.hold.get().copied());
    }
}
