//! Seeded choices.

use std::time::Duration;

pub(crate) struct Chance(pub fastrand::Rng);

impl Chance {
    pub(crate) fn one_in(&mut self, times: u32) -> bool {
        self.0.u32(..times) == 0
    }

    pub(crate) fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())]
    }

    pub(crate) fn sometimes<T>(&mut self, one_in: u32, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.one_in(one_in).then(|| make(self))
    }

    /// A small count, which is seldom 0.
    pub(crate) fn count(&mut self, most: usize) -> usize {
        if self.one_in(16) { 0 } else { self.0.usize(1..=most) }
    }

    /// From 1 ms to 2 s. The values are few and round, so that timers often fall due together.
    pub(crate) fn time(&mut self) -> Duration {
        Duration::from_millis(self.pick(&[1, 2, 5, 10, 10, 20, 20, 50, 50, 100, 100, 200, 500, 1000, 2000]))
    }
}
