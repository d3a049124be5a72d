//! One reading of a pressure.

use crate::request::chain::Cutoff;

/// The level at which each priority, from the lowest, begins to be refused by another service, and at which all are. They
/// are those at which Degrade switches each grade off.
const RELAYED_LEVELS: [f64; 6] = [0.82, 0.87, 0.92, 1.2, 1.6, 2.0];

/// How a reading behaves, which tells its consumers how far to trust one sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    /// Already an average, or set on purpose.
    Steady,
    /// Slots in use. It jumps with every request, and stops at 1.0.
    Occupancy,
    /// Slots in use up to 1.0, then a queue that is full at 2.0.
    Queue,
    /// What a service that this one calls is refusing.
    Relayed(Cutoff),
}

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) level: f64,
    pub(crate) signal: Signal,
}

impl Reading {
    pub(crate) fn relayed(cutoff: Cutoff) -> Self {
        let rank = (cutoff.depth() as usize).min(RELAYED_LEVELS.len() - 2);
        let (from, to) = (RELAYED_LEVELS[rank], RELAYED_LEVELS[rank + 1]);
        let level = if cutoff == Cutoff::NONE { 0.0 } else { from + (to - from) * (cutoff.depth() - rank as f64) };
        Self { level, signal: Signal::Relayed(cutoff) }
    }

    pub(crate) fn steady(level: f64) -> Self {
        Self { level, signal: Signal::Steady }
    }

    #[inline]
    pub(crate) fn occupancy(used: usize, limit: usize) -> Self {
        Self { level: if used < limit { used as f64 / limit as f64 } else { 1.0 }, signal: Signal::Occupancy }
    }
}
