//! How deep to shed, from the pressure.
//!
//! The depth follows the pressure of the moment, in proportion. A queue sums the excess of arrivals over departures,
//! so this settles where the two are equal, with no delay in the loop to make it swing.

use crate::base::atomic::Shared;
use crate::base::name::Name;
use crate::pressure::{Pressure, Reading, Signal};

const START: f64 = 0.85;
const START_AT_ONCE: f64 = 1.5;
const STOP: f64 = 0.7;

/// For each priority from the lowest, the pressure at which it starts to be shed, and at which all of it is.
const QUEUE_BANDS: &[(f64, f64)] = &[(1.0, 1.05), (1.05, 1.1), (1.1, 1.3)];
const OTHER_BANDS: &[(f64, f64)] = &[(0.8, 0.84), (0.84, 0.88), (0.88, 0.96), (1.0, 1.5)];

pub(super) struct Cutoff {
    pub(super) pressure: Pressure,
    is_shedding: Shared<bool>,
}

impl Cutoff {
    pub(super) fn new(pressure: Pressure, previous: Option<&Self>) -> Self {
        Self { pressure, is_shedding: Shared::new(previous.is_some_and(|previous| previous.is_shedding.get())) }
    }

    /// How many priorities to shed: 2.25 is the lowest two, and a quarter of the third. `None` while all is well.
    #[inline]
    pub(super) fn depth(&self, layer: &Name) -> Option<f64> {
        let was_shedding = self.is_shedding.get();
        let mut depth = None;
        for (reading, average) in self.pressure.samples() {
            if average >= if was_shedding { STOP } else { START } || reading.level >= START_AT_ONCE {
                depth = Some(depth_at(reading).max(depth.unwrap_or(0.0)));
            }
        }
        if depth.is_some() != was_shedding && self.is_shedding.change(was_shedding, !was_shedding) {
            tracing::info!(
                target: "tower_weir::priority_shed", layer = layer.as_str(),
                overloaded = !was_shedding,
                "pressure crossed the shedding threshold"
            );
        }
        depth
    }
}

fn depth_at(Reading { level, signal }: Reading) -> f64 {
    let bands = if signal == Signal::Queue { QUEUE_BANDS } else { OTHER_BANDS };
    bands.iter().map(|(none, all)| ((level - none) / (all - none)).clamp(0.0, 1.0)).sum()
}
