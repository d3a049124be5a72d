//! One reading of a pressure.

/// How a reading behaves, which tells its consumers how far to trust one sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    /// Already an average, or set on purpose.
    Steady,
    /// Slots in use. It jumps with every request, and stops at 1.0.
    Occupancy,
    /// Slots in use up to 1.0, then a queue that is full at 2.0.
    Queue,
}

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) level: f64,
    pub(crate) signal: Signal,
}

impl Reading {
    pub(crate) fn steady(level: f64) -> Self {
        Self { level, signal: Signal::Steady }
    }

    #[inline]
    pub(crate) fn occupancy(used: usize, limit: usize) -> Self {
        Self { level: if used < limit { used as f64 / limit as f64 } else { 1.0 }, signal: Signal::Occupancy }
    }
}
