//! How long requests take, learnt from a sample of them. Updates may race and lose a sample, which does no harm.

use std::hash::BuildHasher;

use crate::base::atomic::Shared;
use crate::base::clock::{Moment, Nanos};

const PATHS: usize = 32;
/// A queue predicts its wait from the first few requests, and then from one in this many.
const SAMPLE_EVERY: usize = 16;
const FIRST_FEW: usize = 64;
const ENOUGH_SAMPLES: usize = 4;
/// A path whose requests are all refused as too slow gives no samples, so what is known of it must lapse.
const REMEMBER: Nanos = Nanos::from_secs(10);

/// The hash of a request's path. A quick method must not be judged by the slow ones that share its limit.
#[derive(Clone, Copy)]
pub(super) struct PathId(u32);

impl PathId {
    pub(super) fn of(path: &str) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(path) as u32)
    }
}

#[derive(Default)]
struct PathTime {
    path: Shared<usize>,
    samples: Shared<usize>,
    fastest: Shared<Nanos>,
    lapses: Shared<Moment>,
}

impl PathTime {
    fn samples_of(&self, path: PathId, now: Moment) -> usize {
        if self.path.get() == path.0 as usize && now < self.lapses.get() { self.samples.get() } else { 0 }
    }
}

#[derive(Default)]
pub(super) struct Timing {
    mean: Shared<Nanos>,
    paths: [PathTime; PATHS],
}

impl Timing {
    #[inline]
    pub(super) fn is_sampled(request_number: usize) -> bool {
        request_number < FIRST_FEW || request_number.is_multiple_of(SAMPLE_EVERY)
    }

    /// How long a slot is held on average. Zero until known.
    pub(super) fn mean(&self) -> Nanos {
        self.mean.get()
    }

    /// How long the quicker requests for this path have taken lately. Zero until known.
    pub(super) fn fastest(&self, path: PathId, now: Moment) -> Nanos {
        let known = &self.paths[path.0 as usize % PATHS];
        if known.samples_of(path, now) >= ENOUGH_SAMPLES { known.fastest.get() } else { Nanos::ZERO }
    }

    pub(super) fn record_hold(&self, took: Nanos) {
        let mean = self.mean.get().0;
        self.mean.set(if mean == 0 { took } else { Nanos(mean - mean / 32 + took.0 / 32) });
    }

    pub(super) fn record_success(&self, path: PathId, took: Nanos, now: Moment) {
        let known = &self.paths[path.0 as usize % PATHS];
        let (samples, fastest) = (known.samples_of(path, now), known.fastest.get());
        known.fastest.set(if samples == 0 || took < fastest {
            took
        } else {
            Nanos(fastest.0 + (took.0 - fastest.0) / 64)
        });
        known.path.set(path.0 as usize);
        known.samples.set(ENOUGH_SAMPLES.min(samples + 1));
        known.lapses.set(now + took + REMEMBER);
    }
}
