//! A log of what was spent and when. With exact times it is the exact quota; with times rounded down to a slot, it is
//! the sliding window.

use std::collections::VecDeque;

use super::words::Words;
use crate::base::clock::{Moment, Nanos};

/// An exact quota above this count merges entries that are close in time, which bounds the log.
const MAX_ENTRIES: u64 = 65_536;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Log {
    pub(crate) count: u64,
    period: Nanos,
    /// A charge counts from the start of a slot this wide.
    slot: Nanos,
    /// A charge counts from up to this much later than it was made, so that merging never exceeds an exact quota.
    delay: Nanos,
}

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    stamp: Moment,
    /// All that is charged up to this entry. Running totals allow a binary search.
    total: u64,
}

/// Most charges read and write only the newest entry, and a log of two entries allocates nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    /// Its total is 0 in an empty log.
    newest: Entry,
    older: Older,
}

#[derive(Clone, Debug, Default)]
enum Older {
    #[default]
    None,
    One(Moment, u32),
    /// Beside them is the sum of the entries that are gone, which their totals include, wrapping.
    Many(Box<(VecDeque<Entry>, u64)>),
}

impl Entries {
    fn len(&self) -> usize {
        match &self.older {
            Older::None => usize::from(self.newest.total > 0),
            Older::One(..) => 2,
            Older::Many(many) => many.0.len() + usize::from(self.newest.total > 0),
        }
    }

    /// Past the end, this is the newest.
    fn get(&self, index: usize) -> Entry {
        match &self.older {
            &Older::One(stamp, total) if index == 0 => Entry { stamp, total: total.into() },
            Older::Many(many) => {
                many.0.get(index).map_or(self.newest, |its| Entry { total: its.total.wrapping_sub(many.1), ..*its })
            }
            _ => self.newest,
        }
    }

    fn partition_point(&self, is_before: impl Fn(Entry) -> bool) -> usize {
        // The oldest entry is the usual answer.
        let (mut low, mut middle, mut high) = (0, 0, self.len());
        while low < high {
            (low, high) = if is_before(self.get(middle)) { (middle + 1, high) } else { (low, middle) };
            middle = low.midpoint(high);
        }
        low
    }

    fn sum_of_first(&self, count: usize) -> u64 {
        count.checked_sub(1).map_or(0, |last| self.get(last).total)
    }

    fn push(&mut self, entry: Entry) {
        let Entry { stamp, total } = std::mem::replace(&mut self.newest, entry);
        match (&mut self.older, u32::try_from(total)) {
            _ if total == 0 => {}
            (Older::None, Ok(total)) => self.older = Older::One(stamp, total),
            (Older::Many(many), _) => many.0.push_back(Entry { stamp, total: total.wrapping_add(many.1) }),
            _ => {
                let oldest = (self.len() > 1).then(|| self.get(0));
                self.older = Older::Many(Box::new((oldest.into_iter().chain([Entry { stamp, total }]).collect(), 0)));
            }
        }
    }

    fn pop(&mut self) -> Entry {
        let previous = self.len().checked_sub(2).map_or_else(Entry::default, |index| self.get(index));
        match &mut self.older {
            Older::Many(many) => _ = many.0.pop_back(),
            older => *older = Older::None,
        }
        std::mem::replace(&mut self.newest, previous)
    }

    fn drop_first(&mut self, count: usize) {
        let gone = self.sum_of_first(count);
        self.newest.total -= gone;
        match &mut self.older {
            _ if count == 0 => {}
            Older::Many(many) if self.newest.total > 0 => {
                many.0.drain(..count);
                many.1 = many.1.wrapping_add(gone);
            }
            Older::Many(many) => many.0.clear(),
            older => *older = Older::None,
        }
    }
}

impl Log {
    pub(crate) fn exact(count: u64, period: Nanos) -> Self {
        let delay = if count > MAX_ENTRIES { Nanos(period.0 / MAX_ENTRIES) } else { Nanos::ZERO };
        Self { count, period, slot: Nanos(1), delay }
    }

    pub(crate) fn slotted(count: u64, period: Nanos, slots: u64) -> Self {
        Self { count, period, slot: Nanos((period.0 / slots.max(1)).max(1)), delay: Nanos::ZERO }
    }

    #[inline]
    pub(crate) fn earliest(&self, log: &Entries, now: Moment, cost: u64) -> Moment {
        match log.newest.total.saturating_sub(self.count.saturating_sub(cost)) {
            0 => now,
            excess => now.max(self.freed_at(log, excess)),
        }
    }

    #[inline(never)]
    fn freed_at(&self, log: &Entries, amount: u64) -> Moment {
        log.get(log.partition_point(|entry| entry.total < amount)).stamp + self.period
    }

    fn expired(&self, log: &Entries, now: Moment) -> usize {
        log.partition_point(|entry| entry.stamp + self.period <= now)
    }

    #[inline]
    pub(crate) fn charge(&self, log: &mut Entries, at: Moment, now: Moment, cost: u64) {
        let Entry { stamp, total } = log.newest;
        match total.checked_add(cost) {
            Some(sum) if total > 0 && at - stamp < self.slot => log.newest.total = sum,
            _ => self.append(log, at, now, cost),
        }
    }

    #[inline(never)]
    fn append(&self, log: &mut Entries, at: Moment, now: Moment, cost: u64) {
        log.drop_first(self.expired(log, now));
        let Entry { stamp: previous, total } = log.newest;
        let stamp = match at - previous {
            _ if total == 0 => at + self.delay,
            since if since < self.slot => previous,
            _ if self.slot == Nanos(1) => at + self.delay,
            since => at - Nanos(since.0 % self.slot.0),
        };
        let entry = Entry { stamp, total: total.saturating_add(cost) };
        // Only reservations and charges beyond the quota can fill the log.
        if stamp == previous || log.len() as u64 >= 2 * MAX_ENTRIES { log.newest = entry } else { log.push(entry) }
    }

    pub(crate) fn refund(&self, log: &mut Entries, at: Moment, amount: u64) {
        let index = log.partition_point(|entry| entry.stamp < at - Nanos(self.slot.0 - 1));
        if index == log.len() || log.get(index).stamp > at + self.delay {
            return;
        }
        let charged = log.sum_of_first(index + 1) - log.sum_of_first(index);
        let later: Vec<_> = (index + 1..log.len()).map(|_| log.pop()).collect();
        let rest = Some(log.pop()).filter(|_| amount < charged);
        for entry in rest.into_iter().chain(later.into_iter().rev()) {
            log.push(Entry { total: entry.total - amount.min(charged), ..entry });
        }
    }

    pub(crate) fn spent(&self, log: &Entries, now: Moment) -> u64 {
        log.newest.total - log.sum_of_first(self.expired(log, now))
    }

    pub(crate) fn idle_at(&self, log: &Entries) -> Moment {
        if log.newest.total == 0 { Moment::ZERO } else { log.newest.stamp + self.period }
    }
}

impl Words for Entries {
    fn write(&self, words: &mut Vec<u64>) {
        words.push(self.len() as u64);
        words.extend((0..self.len()).map(|index| self.get(index)).flat_map(|entry| [entry.stamp.0, entry.total]));
    }

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let mut log = Self::default();
        for _ in 0..words.next()? {
            let (stamp, total) = (Moment(words.next()?), words.next().filter(|&total| total >= log.newest.total)?);
            log.push(Entry { stamp, total });
        }
        Some(log)
    }
}
