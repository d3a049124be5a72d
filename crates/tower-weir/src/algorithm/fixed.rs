//! A counter that starts again with each window.

use super::{Algorithm, CalendarUnit};
use crate::clock::{Moment, Nanos};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Boundary {
    /// A window opens with the first request after the last one closed.
    After(Nanos),
    Calendar {
        unit: CalendarUnit,
        offset_seconds: i32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FixedWindow {
    pub(crate) count: u64,
    pub(crate) boundary: Boundary,
}

/// The latest window with a booking, which lies in the future while requests wait for it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Window {
    start: Moment,
    end: Moment,
    used: u64,
}

impl FixedWindow {
    fn open(&self, at: Moment) -> Window {
        let (start, end) = match self.boundary {
            Boundary::After(period) => (at, at + period),
            Boundary::Calendar { unit, offset_seconds } => unit.around(at, offset_seconds),
        };
        Window { start, end, used: 0 }
    }
}

impl Algorithm for FixedWindow {
    type Usage = Window;

    fn fresh(&self, _: Moment) -> Window {
        Window::default()
    }

    fn capacity(&self) -> u64 {
        self.count
    }

    fn earliest(&self, window: &Window, now: Moment, cost: u64) -> Moment {
        let fits = window.used.checked_add(cost).is_some_and(|total| total <= self.count);
        now.max(if fits { window.start } else { window.end })
    }

    fn charge(&self, window: &mut Window, at: Moment, cost: u64) {
        if at >= window.end {
            *window = self.open(at);
        }
        window.used = window.used.saturating_add(cost);
    }

    fn refund(&self, window: &mut Window, at: Moment, _: Moment, amount: u64) {
        if at >= window.start {
            window.used = window.used.saturating_sub(amount);
        }
    }

    fn remaining(&self, window: &Window, now: Moment) -> u64 {
        match now {
            _ if now >= window.end => self.count,
            _ if now >= window.start => self.count.saturating_sub(window.used),
            _ => 0,
        }
    }

    fn idle_at(&self, window: &Window) -> Moment {
        window.end
    }

    fn adopt(&self, previous: &Self, window: &mut Window, now: Moment) {
        if self.boundary != previous.boundary {
            // All that is known is that the usage is no later than now.
            let resized = self.open(window.start);
            let current = if resized.end > now { resized } else { self.open(now) };
            *window = Window { used: window.used, ..current };
        }
    }
}
