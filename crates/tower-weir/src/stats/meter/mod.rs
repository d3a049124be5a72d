//! What the layers tell the `metrics` crate. Without the feature, it all compiles to nothing.

#[cfg(feature = "metrics")]
mod catalogue;
#[cfg(feature = "metrics")]
mod counts;
#[cfg(feature = "metrics")]
mod gauges;
#[cfg(not(feature = "metrics"))]
mod off;
mod series;

#[cfg(not(feature = "metrics"))]
pub(crate) use off::{Gauges, Meter};
pub(crate) use series::{Event, Level};
#[cfg(feature = "metrics")]
pub(crate) use {counts::Meter, gauges::Gauges};

/// Counts one request in the queue's depth for as long as it lives.
pub(crate) struct Queued(Gauges);

impl Gauges {
    pub(crate) fn queued(&self) -> Queued {
        self.add(Level::Waiting, 1);
        Queued(self.clone())
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.0.add(Level::Waiting, -1);
    }
}
