//! The forms in which a table holds a key's usages. Small ones lie in the table itself.

use super::algorithm::{Locked, Windows};
use super::rule::Usage;
use crate::base::clock::Moment;

/// All that one key has spent on one plan.
pub(crate) trait Account {
    fn pack(usages: impl Iterator<Item = Usage>) -> Self;

    fn edit<T>(&mut self, edit: impl FnOnce(&mut [Usage]) -> T) -> T;
}

/// A token bucket whose interval is whole nanoseconds.
impl Account for Moment {
    #[inline]
    fn pack(mut usages: impl Iterator<Item = Usage>) -> Self {
        if let Some(Usage::Bucket(full_at)) = usages.next() { full_at.ceil() } else { Self::ZERO }
    }

    fn edit<T>(&mut self, edit: impl FnOnce(&mut [Usage]) -> T) -> T {
        let mut usages = [Usage::Bucket((*self).into())];
        let result = edit(&mut usages);
        if let [Usage::Bucket(full_at)] = usages {
            *self = full_at.ceil();
        }
        result
    }
}

impl Account for Windows {
    fn pack(mut usages: impl Iterator<Item = Usage>) -> Self {
        if let Some(Usage::FixedWindow(windows)) = usages.next() { windows } else { Self::default() }
    }

    fn edit<T>(&mut self, edit: impl FnOnce(&mut [Usage]) -> T) -> T {
        let mut usages = [Usage::FixedWindow(std::mem::take(self))];
        let result = edit(&mut usages);
        if let [Usage::FixedWindow(windows)] = usages {
            *self = windows;
        }
        result
    }
}

impl<const N: usize> Account for [Usage; N] {
    fn pack(mut usages: impl Iterator<Item = Usage>) -> Self {
        std::array::from_fn(|_| usages.next().unwrap_or(Usage::Lockout(Locked::default())))
    }

    fn edit<T>(&mut self, edit: impl FnOnce(&mut [Usage]) -> T) -> T {
        edit(self)
    }
}

impl Account for Box<[Usage]> {
    fn pack(usages: impl Iterator<Item = Usage>) -> Self {
        usages.collect()
    }

    fn edit<T>(&mut self, edit: impl FnOnce(&mut [Usage]) -> T) -> T {
        edit(self)
    }
}
