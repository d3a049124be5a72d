//! Slots that are held while a body streams. A stalled body is never polled, so the limiter must end them itself.

use slab::Slab;

use crate::base::clock::Moment;
use crate::keyed::KeyLocation;

#[derive(Clone, Copy)]
pub(super) struct HoldId {
    index: u32,
    /// Tells this hold from a later one at the same index.
    serial: u32,
}

struct Hold {
    serial: u32,
    ends: Moment,
    key: Option<KeyLocation>,
}

pub(super) struct Holds {
    holds: Slab<Hold>,
    serial: u32,
    /// No hold ends before this.
    pub(super) next_end: Moment,
}

impl Holds {
    pub(super) fn new() -> Self {
        Self { holds: Slab::new(), serial: 0, next_end: Moment::NEVER }
    }

    pub(super) fn len(&self) -> usize {
        self.holds.len()
    }

    pub(super) fn add(&mut self, ends: Moment, key: Option<KeyLocation>) -> HoldId {
        self.serial = self.serial.wrapping_add(1);
        self.next_end = self.next_end.min(ends);
        HoldId { index: self.holds.insert(Hold { serial: self.serial, ends, key }) as u32, serial: self.serial }
    }

    /// Whether the hold was still there, and its slot therefore still the caller's to return.
    pub(super) fn remove(&mut self, id: HoldId) -> bool {
        self.holds.get(id.index as usize).is_some_and(|hold| hold.serial == id.serial)
            && self.holds.try_remove(id.index as usize).is_some()
    }

    /// Ends the holds whose time is up, and gives the key of each.
    pub(super) fn expire(&mut self, now: Moment) -> Vec<Option<KeyLocation>> {
        let mut ended = Vec::new();
        if self.next_end <= now {
            self.next_end = Moment::NEVER;
            self.holds.retain(|_, hold| {
                if hold.ends <= now {
                    ended.push(hold.key);
                } else {
                    self.next_end = self.next_end.min(hold.ends);
                }
                hold.ends > now
            });
        }
        ended
    }
}
