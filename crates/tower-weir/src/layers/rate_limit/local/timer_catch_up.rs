//! Which keys have just been kept waiting by a late timer.

use crate::base::atomic::Shared;
use crate::base::clock::Moment;
use crate::keyed::KeyLocation;
use crate::rate::algorithm::AFTER_RELEASE;

const SLOTS: usize = 64;

/// Until when each key may make up for missed turns. Keys share slots, which keeps this out of the table: a key that
/// catches up on another's account still stays within its long-run rate.
pub(crate) struct TimerCatchUp([Shared<Moment>; SLOTS]);

impl TimerCatchUp {
    pub(super) fn new() -> Self {
        Self(std::array::from_fn(|_| Shared::new(Moment::ZERO)))
    }

    pub(crate) fn note(&self, place: KeyLocation, now: Moment) {
        self.slot(place).set(now + AFTER_RELEASE);
    }

    pub(super) fn is_recent(&self, place: KeyLocation, now: Moment) -> bool {
        now < self.slot(place).get()
    }

    fn slot(&self, place: KeyLocation) -> &Shared<Moment> {
        &self.0[place.hash as usize % SLOTS]
    }
}
