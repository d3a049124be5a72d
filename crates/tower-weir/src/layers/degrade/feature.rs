//! Whether a feature is on.

use std::sync::Arc;

use super::substitute::Cause;
use crate::base::atomic::{Shared, Word};
use crate::base::clock::{Clock, Moment, Nanos};
use crate::base::name::Name;
use crate::pressure::Pressure;
use crate::request::priority::Priority;

/// For each grade from the lowest, the average pressure that switches it off, and the one below which it may return.
const THRESHOLDS: [(f64, f64); Priority::LEVELS] =
    [(0.82, 0.65), (0.87, 0.7), (0.92, 0.75), (1.2, 0.9), (f64::INFINITY, f64::INFINITY)];
/// Each grade returns this much after the one above it, even if the pressure vanishes at once.
const STAGGER: Nanos = Nanos::from_millis(250);

/// The manual override that switches a feature on or off. See
/// [`DegradeLayer::set_switch`](crate::DegradeLayer::set_switch).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Switch {
    /// The pressure decides whether the feature is on. This is the default.
    #[default]
    Auto,
    /// The feature is on, whatever the pressure. The layer still answers in the backend's place when it fails.
    On,
    /// The feature is off, and its backend is not called.
    Off,
}

impl Word for Switch {
    fn pack(self) -> u64 {
        self as u64
    }

    #[inline]
    fn unpack(bits: u64) -> Self {
        match bits {
            0 => Self::Auto,
            1 => Self::On,
            _ => Self::Off,
        }
    }
}

pub(super) struct Feature {
    /// Shared with the layers before and after a rebuild, so that a switch thrown during one is not lost.
    pub(super) switch: Arc<Shared<Switch>>,
    pub(super) pressure: Pressure,
    clock: Clock,
    off_at: f64,
    on_below: f64,
    stay: Nanos,
    is_off: Shared<bool>,
    /// When the pressure was last seen too high for a return.
    last_busy: Shared<Moment>,
}

impl Feature {
    pub(super) fn new(pressure: Pressure, grade: Priority, min_stay: Nanos) -> Self {
        let (off_at, on_below) = THRESHOLDS[grade.rank()];
        let grades_above = Priority::HIGH.rank().saturating_sub(grade.rank());
        Self {
            switch: Arc::default(),
            pressure,
            clock: Clock::new(),
            off_at,
            on_below,
            stay: Nanos(min_stay.0 + STAGGER.times(grades_above as u64).0),
            is_off: Shared::default(),
            last_busy: Shared::default(),
        }
    }

    /// Stays as `previous` was switched, unless it is now of the grade that pressure never switches off.
    pub(super) fn following(self, previous: &Self) -> Self {
        Self {
            switch: previous.switch.clone(),
            clock: previous.clock.clone(),
            is_off: Shared::new(previous.is_off.get() && self.off_at.is_finite()),
            last_busy: Shared::new(previous.last_busy.get()),
            ..self
        }
    }

    #[inline(always)]
    pub(super) fn is_plainly_on(&self) -> bool {
        self.switch.get() == Switch::Auto && !self.is_off.get() && self.pressure.smoothed() < self.off_at
    }

    /// Why the feature is off, if it is.
    #[inline]
    pub(super) fn off_because(&self, layer: &Name) -> Option<Cause> {
        match self.switch.get() {
            Switch::Off => Some(Cause::SwitchedOff),
            Switch::On => None,
            Switch::Auto => {
                let (average, was_off) = (self.pressure.smoothed(), self.is_off.get());
                ((was_off || average >= self.off_at) && self.stays_off(average, was_off, layer))
                    .then_some(Cause::Pressure)
            }
        }
    }

    fn stays_off(&self, average: f64, was_off: bool, layer: &Name) -> bool {
        let now = self.clock.now();
        let is_busy = average >= self.on_below;
        if is_busy {
            self.last_busy.set(now);
        }
        let is_off = is_busy || now < self.last_busy.get() + self.stay;
        if is_off != was_off && self.is_off.change(was_off, is_off) {
            tracing::info!(target: "tower_weir::degrade", layer = layer.as_str(), pressure = average, off = is_off, "feature switched by pressure");
        }
        is_off
    }
}
