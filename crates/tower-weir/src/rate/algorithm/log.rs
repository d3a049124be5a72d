//! A log of what was spent and when. With exact times it is the exact quota; with times rounded down to a slot, it is
//! the sliding window.

use std::collections::VecDeque;

use super::{Algorithm, Words};
use crate::base::clock::{Moment, Nanos};

/// An exact quota above this count merges entries that are close in time, which bounds the log.
const MAX_ENTRIES: u64 = 65_536;
/// A log of up to this many entries is allocated once.
const FIRST_ENTRIES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stamp {
    /// A charge counts from up to this much later than it was made, so the quota is never exceeded.
    Late(Nanos),
    /// A charge counts from the start of its slot.
    Slot(Nanos),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Log {
    count: u64,
    period: Nanos,
    stamp: Stamp,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    stamp: Moment,
    /// All that was ever charged up to this entry, wrapping. Running totals allow a binary search.
    total: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    entries: VecDeque<Entry>,
    /// The running total of the entries that are gone.
    dropped: u64,
}

impl Entries {
    fn through(&self, entry: &Entry) -> u64 {
        entry.total.wrapping_sub(self.dropped)
    }

    fn sum_of_first(&self, count: usize) -> u64 {
        count.checked_sub(1).and_then(|last| self.entries.get(last)).map_or(0, |entry| self.through(entry))
    }

    fn sum(&self) -> u64 {
        self.sum_of_first(self.entries.len())
    }
}

impl Log {
    pub(crate) fn exact(count: u64, period: Nanos) -> Self {
        let merge = if count > MAX_ENTRIES { Nanos(period.0 / MAX_ENTRIES) } else { Nanos::ZERO };
        Self { count, period, stamp: Stamp::Late(merge) }
    }

    pub(crate) fn slotted(count: u64, period: Nanos, slots: u64) -> Self {
        Self { count, period, stamp: Stamp::Slot(Nanos((period.0 / slots.max(1)).max(1))) }
    }

    fn stamp(&self, previous: Option<Moment>, at: Moment) -> Moment {
        match (self.stamp, previous) {
            (_, Some(previous)) if at <= previous => previous,
            (Stamp::Late(merge), _) => at + merge,
            (Stamp::Slot(width), Some(previous)) => at - Nanos((at - previous).0 % width.0),
            (Stamp::Slot(_), None) => at,
        }
    }

    /// The entry that a charge at `at` went into, if it is still there.
    fn find(&self, log: &Entries, at: Moment) -> Option<usize> {
        let (from, to) = match self.stamp {
            Stamp::Late(merge) => (at, at + merge),
            Stamp::Slot(width) => (at - Nanos(width.0 - 1), at),
        };
        let index = log.entries.partition_point(|entry| entry.stamp < from);
        (log.entries.get(index)?.stamp <= to).then_some(index)
    }
}

impl Algorithm for Log {
    type Usage = Entries;

    fn fresh(&self, _: Moment) -> Entries {
        Entries::default()
    }

    fn capacity(&self) -> u64 {
        self.count
    }

    fn earliest(&self, log: &Entries, now: Moment, cost: u64) -> Moment {
        let excess = log.sum().saturating_sub(self.count.saturating_sub(cost));
        let last_to_leave = match log.entries.front() {
            _ if excess == 0 => None,
            Some(oldest) if log.through(oldest) >= excess => Some(oldest),
            _ => log.entries.get(log.entries.partition_point(|entry| log.through(entry) < excess)),
        };
        last_to_leave.map_or(now, |entry| now.max(entry.stamp + self.period))
    }

    fn expire(&self, log: &mut Entries, now: Moment) {
        while let Some(gone) = log.entries.pop_front_if(|entry| entry.stamp + self.period <= now) {
            log.dropped = gone.total;
        }
    }

    fn charge(&self, log: &mut Entries, at: Moment, cost: u64) {
        let total = log.dropped.wrapping_add(log.sum().saturating_add(cost));
        let stamp = self.stamp(log.entries.back().map(|entry| entry.stamp), at);
        // Only reservations and charges beyond the quota can fill the log.
        let is_full = log.entries.len() as u64 >= 2 * MAX_ENTRIES;
        match log.entries.back_mut() {
            Some(last) if last.stamp == stamp || is_full => *last = Entry { stamp, total },
            Some(_) => log.entries.push_back(Entry { stamp, total }),
            None => {
                log.entries.reserve_exact(self.count.min(FIRST_ENTRIES) as usize);
                log.entries.push_back(Entry { stamp, total });
            }
        }
    }

    fn refund(&self, log: &mut Entries, at: Moment, _: Moment, amount: u64) {
        let Some(index) = self.find(log, at) else { return };
        let charged = log.sum_of_first(index + 1) - log.sum_of_first(index);
        for entry in log.entries.range_mut(index..) {
            entry.total = entry.total.wrapping_sub(amount.min(charged));
        }
        if amount >= charged {
            log.entries.remove(index);
        }
    }

    fn spent(&self, log: &Entries, now: Moment) -> u64 {
        let expired = log.entries.partition_point(|entry| entry.stamp + self.period <= now);
        log.sum() - log.sum_of_first(expired)
    }

    fn idle_at(&self, log: &Entries) -> Moment {
        log.entries.back().map_or(Moment::ZERO, |entry| entry.stamp + self.period)
    }

    fn adopt(&self, _: &Self, _: &mut Entries, _: Moment) {}
}

impl Words for Entries {
    fn write(&self, words: &mut Vec<u64>) {
        words.push(self.entries.len() as u64);
        words.extend(self.entries.iter().flat_map(|entry| [entry.stamp.0, self.through(entry)]));
    }

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let entries = (0..words.next()?).map(|_| Some(Entry { stamp: Moment(words.next()?), total: words.next()? }));
        let entries: VecDeque<Entry> = entries.collect::<Option<_>>()?;
        entries.iter().is_sorted_by_key(|entry| entry.total).then_some(Self { entries, dropped: 0 })
    }
}
