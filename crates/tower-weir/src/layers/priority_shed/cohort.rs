//! Who is shed first within a priority: the lowest cohorts.

use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use crate::base::clock::{Clock, Nanos};
use crate::base::sync::AtomicU64;
use crate::request::chain::Cohort;
use crate::request::key::Key;

/// 2^64 over the golden ratio. Its multiples spread evenly over any run of them.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

pub(super) struct Cohorts {
    /// Unix time, so that the machines of a fleet agree.
    clock: Clock,
    rotation: Nanos,
    anonymous: AtomicU64,
}

impl Cohorts {
    pub(super) fn new(rotation: Nanos, start: Option<SystemTime>, previous: Option<&Self>) -> Self {
        let new_clock = || start.map_or_else(Clock::wall, Clock::starting_at);
        let clock = previous.map_or_else(new_clock, |previous| previous.clock.clone());
        Self { clock, rotation, anonymous: previous.map_or(0, |previous| previous.anonymous.load(Relaxed)).into() }
    }

    /// A user's cohort sinks slowly, and then starts again from the top. So users leave and enter the shed part one
    /// by one, and each is served for one unbroken stretch of every rotation.
    pub(super) fn of(&self, user: Option<Key>) -> Cohort {
        let position = match user {
            Some(user) => {
                let turned = Nanos(self.clock.now().0 % self.rotation.0.max(1)).over(self.rotation);
                stable_hash(user.encoded()).wrapping_sub((turned * 2f64.powi(64)) as u64)
            }
            None => self.anonymous.fetch_add(GOLDEN, Relaxed),
        };
        Cohort::at((position >> 11) as f64 / 2f64.powi(53))
    }
}

/// The same on every machine and in every version, which no hashing crate in use here promises.
fn stable_hash(bytes: &[u8]) -> u64 {
    let mix = |state: u64| (state ^ state >> 32).wrapping_mul(GOLDEN);
    mix(mix(bytes.iter().fold(0, |state, &byte| mix(state ^ u64::from(byte)))))
}
