//! A counter that starts again with each window.

use super::{Algorithm, CalendarUnit, Words};
use crate::base::clock::{Moment, Nanos};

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

#[derive(Clone, Copy, Debug, Default)]
struct Window {
    start: Moment,
    end: Moment,
    used: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Windows {
    /// The latest window with a booking, which lies in the future while requests wait for it.
    latest: Window,
    /// The one that it replaced, which counts again if those requests leave.
    before: Window,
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
    type Usage = Windows;

    fn fresh(&self, _: Moment) -> Windows {
        Windows::default()
    }

    fn capacity(&self) -> u64 {
        self.count
    }

    fn earliest(&self, Windows { latest, .. }: &Windows, now: Moment, cost: u64) -> Moment {
        let fits = latest.used.checked_add(cost).is_some_and(|total| total <= self.count);
        now.max(if fits { latest.start } else { latest.end })
    }

    fn charge(&self, Windows { latest, before }: &mut Windows, at: Moment, cost: u64) {
        if at >= latest.end {
            *before = std::mem::replace(latest, self.open(at));
        }
        latest.used = latest.used.saturating_add(cost);
    }

    fn refund(&self, Windows { latest, before }: &mut Windows, at: Moment, now: Moment, amount: u64) {
        if let Some(window) = [&mut *latest, &mut *before].into_iter().find(|window| at >= window.start) {
            window.used = window.used.saturating_sub(amount);
        }
        // While `before` is still open, `latest` has not begun.
        if latest.used == 0 && now < before.end {
            *latest = std::mem::take(before);
        }
    }

    fn spent(&self, Windows { latest, .. }: &Windows, now: Moment) -> u64 {
        match now {
            _ if now >= latest.end => 0,
            _ if now >= latest.start => latest.used,
            _ => self.count.saturating_add(latest.used),
        }
    }

    fn idle_at(&self, windows: &Windows) -> Moment {
        windows.latest.end
    }

    fn adopt(&self, previous: &Self, windows: &mut Windows, now: Moment) {
        if self.boundary != previous.boundary {
            // All that is known is that the usage is no later than now.
            let resized = self.open(windows.latest.start);
            let current = if resized.end > now { resized } else { self.open(now) };
            *windows = Windows { latest: Window { used: windows.latest.used, ..current }, before: Window::default() };
        }
    }
}

impl Words for Windows {
    fn write(&self, words: &mut Vec<u64>) {
        words.extend([self.latest, self.before].into_iter().flat_map(|its| [its.start.0, its.end.0, its.used]));
    }

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let mut window =
            || Some(Window { start: Moment(words.next()?), end: Moment(words.next()?), used: words.next()? });
        Some(Self { latest: window()?, before: window()? })
    }
}
