//! How deep to shed, from the pressure.
//!
//! The depth follows the pressure of the moment, in proportion. A queue sums the excess of arrivals over departures,
//! so this settles where the two are equal, with no delay in the loop to make it swing.

use crate::base::atomic::Shared;
use crate::base::name::Name;
use crate::pressure::{Pressure, Reading, Signal};
use crate::request::chain::Cutoff;

const START: f64 = 0.85;
const START_AT_ONCE: f64 = 1.5;
const STOP: f64 = 0.7;

/// For each priority from the lowest, the pressure at which it starts to be shed, and at which all of it is.
const QUEUE_BANDS: &[(f64, f64)] = &[(1.0, 1.05), (1.05, 1.1), (1.1, 1.3)];
const OTHER_BANDS: &[(f64, f64)] = &[(0.8, 0.84), (0.84, 0.88), (0.88, 0.96), (1.0, 1.5)];
/// The share of slots without a queue that is in use when half of the ordinary requests are shed.
const FULL_OCCUPANCY: f64 = 0.92;

/// What the pressures call for now.
#[derive(Clone, Copy, Default)]
pub(super) struct Depth {
    pub(super) is_overloaded: bool,
    /// From queues and slots, which jump with every request.
    pub(super) jumpy: Cutoff,
    /// From this service's other pressures.
    pub(super) steady: Cutoff,
    /// From the services that it calls.
    pub(super) relayed: Cutoff,
    /// The share of the capacity of queues and slots that is in use.
    pub(super) busy: f64,
}

impl Depth {
    #[inline]
    pub(super) fn cutoff(&self) -> Cutoff {
        self.jumpy.max(self.steady).max(self.relayed)
    }
}

pub(super) struct Gauge {
    pub(super) pressure: Pressure,
    is_shedding: Shared<bool>,
}

impl Gauge {
    pub(super) fn new(pressure: Pressure, previous: Option<&Self>) -> Self {
        Self { pressure, is_shedding: Shared::new(previous.is_some_and(|previous| previous.is_shedding.get())) }
    }

    #[inline]
    pub(super) fn depth(&self, layer: &Name) -> Depth {
        let (was_shedding, mut depth) = (self.is_shedding.get(), Depth::default());
        for (Reading { level, signal }, average) in self.pressure.samples() {
            let (cutoff, bands, busy) = match signal {
                Signal::Relayed(cutoff) => {
                    depth.relayed = depth.relayed.max(cutoff);
                    continue;
                }
                Signal::Steady => (&mut depth.steady, OTHER_BANDS, 0.0),
                Signal::Occupancy => (&mut depth.jumpy, OTHER_BANDS, level * (1.0 / FULL_OCCUPANCY)),
                Signal::Queue => (&mut depth.jumpy, QUEUE_BANDS, level),
            };
            depth.busy = depth.busy.max(busy.min(1.0));
            if average >= if was_shedding { STOP } else { START } || level >= START_AT_ONCE {
                (*cutoff, depth.is_overloaded) = (cutoff_at(level, bands).max(*cutoff), true);
            }
        }
        if depth.is_overloaded != was_shedding && self.is_shedding.change(was_shedding, !was_shedding) {
            tracing::info!(
                target: "tower_weir::priority_shed", layer = layer.as_str(),
                overloaded = !was_shedding,
                "pressure crossed the shedding threshold"
            );
        }
        depth
    }
}

fn cutoff_at(level: f64, bands: &[(f64, f64)]) -> Cutoff {
    Cutoff::at(bands.iter().map(|(none, all)| ((level - none) / (all - none)).clamp(0.0, 1.0)).sum())
}
