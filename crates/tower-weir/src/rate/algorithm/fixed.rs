//! A counter that starts again with each window.

use super::calendar;
use super::words::Words;
use crate::base::clock::{Moment, Nanos};
use crate::request::quota::CalendarUnit;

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

#[derive(Clone, Debug, Default)]
pub(crate) struct Windows {
    /// The latest window with a booking, which lies in the future while requests wait for it.
    latest: Window,
    /// The one that it replaced, if that was still open. It counts again if those requests leave.
    before: Option<Box<Window>>,
}

impl Windows {
    pub(crate) fn idle_at(&self) -> Moment {
        self.latest.end
    }
}

impl FixedWindow {
    fn open(&self, at: Moment) -> Window {
        let (start, end) = match self.boundary {
            Boundary::After(period) => (at, at + period),
            Boundary::Calendar { unit, offset_seconds } => calendar::around(unit, at, offset_seconds),
        };
        Window { start, end, used: 0 }
    }

    #[inline]
    pub(crate) fn earliest(&self, Windows { latest, .. }: &Windows, now: Moment, cost: u64) -> Moment {
        let fits = latest.used.checked_add(cost).is_some_and(|total| total <= self.count);
        now.max(if fits { latest.start } else { latest.end })
    }

    #[inline]
    pub(crate) fn charge(&self, windows: &mut Windows, at: Moment, now: Moment, cost: u64) {
        if at >= windows.latest.end {
            self.roll_over(windows, at, now);
        }
        windows.latest.used = windows.latest.used.saturating_add(cost);
    }

    /// As [`book`](crate::rate::rule::book), for a window that is its plan's only quota.
    #[inline]
    pub(crate) fn book(&self, windows: &mut Windows, now: Moment, cost: u64, latest: Moment) -> Moment {
        let at = self.earliest(windows, now, cost);
        if at <= latest && cost > 0 {
            self.charge(windows, at, now, cost);
        }
        at
    }

    #[inline(never)]
    fn roll_over(&self, Windows { latest, before }: &mut Windows, at: Moment, now: Moment) {
        *before = Some(std::mem::replace(latest, self.open(at))).filter(|replaced| now < replaced.end).map(Box::new);
    }

    pub(crate) fn refund(&self, Windows { latest, before }: &mut Windows, at: Moment, now: Moment, amount: u64) {
        if let Some(window) = std::iter::once(&mut *latest).chain(before.as_deref_mut()).find(|its| at >= its.start) {
            window.used = window.used.saturating_sub(amount);
        }
        // While `before` is still open, `latest` has not begun.
        if let Some(before) = before.take_if(|before| latest.used == 0 && now < before.end) {
            *latest = *before;
        }
    }

    pub(crate) fn spent(&self, Windows { latest, .. }: &Windows, now: Moment) -> u64 {
        match now {
            _ if now >= latest.end => 0,
            _ if now >= latest.start => latest.used,
            _ => self.count.saturating_add(latest.used),
        }
    }

    pub(crate) fn adopt(&self, previous: &Self, windows: &mut Windows, now: Moment) {
        if self.boundary != previous.boundary {
            // All that is known is that the usage is no later than now.
            let resized = self.open(windows.latest.start);
            let current = if resized.end > now { resized } else { self.open(now) };
            *windows = Windows { latest: Window { used: windows.latest.used, ..current }, before: None };
        }
    }
}

impl Words for Windows {
    fn write(&self, words: &mut Vec<u64>) {
        let before = self.before.as_deref().copied().unwrap_or_default();
        words.extend([self.latest, before].into_iter().flat_map(|its| [its.start.0, its.end.0, its.used]));
    }

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let mut window =
            || Some(Window { start: Moment(words.next()?), end: Moment(words.next()?), used: words.next()? });
        Some(Self { latest: window()?, before: Some(window()?).filter(|its| its.end > Moment::ZERO).map(Box::new) })
    }
}
