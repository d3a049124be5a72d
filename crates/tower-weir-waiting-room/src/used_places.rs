//! The places that this instance has lately turned into passes.
//!
//! A ticket cannot be taken back. Without this, a visitor who kept sending an old one would be first in line each time,
//! and use up the whole rate.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::quality::RandomState;
use tower_weir::Key;

use crate::clock::Moment;
use crate::line::Place;

const SLOTS: usize = 4096;
/// A slot has the time in its low bits, and part of the hash above them.
const TIME: u64 = (1 << 42) - 1;

pub(crate) struct UsedPlaces {
    hasher: RandomState,
    slots: Box<[AtomicU64]>,
}

impl UsedPlaces {
    pub(crate) fn new() -> Self {
        Self { hasher: RandomState::default(), slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect() }
    }

    fn slot(&self, place: Place, visitor: &Key) -> (&AtomicU64, u64) {
        let hash = self.hasher.hash_one((place, visitor));
        (&self.slots[hash as usize % SLOTS], hash & !TIME)
    }

    pub(crate) fn note(&self, place: Place, visitor: &Key, now: Moment) {
        let (slot, tag) = self.slot(place, visitor);
        slot.store(tag | now.0 & TIME, Relaxed);
    }

    pub(crate) fn used_at(&self, place: Place, visitor: &Key) -> Option<Moment> {
        let (slot, tag) = self.slot(place, visitor);
        Some(slot.load(Relaxed)).filter(|entry| *entry != 0 && entry & !TIME == tag).map(|entry| Moment(entry & TIME))
    }
}
