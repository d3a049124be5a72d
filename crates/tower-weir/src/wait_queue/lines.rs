//! The order of a wait queue: a line for each priority and key. The highest priority is served first, and its keys
//! take turns.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Bounds, Ticket};
use crate::clock::Moment;
use crate::priority::Priority;
use crate::store::Fingerprint;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LineId {
    pub(super) priority: Priority,
    pub(super) key: Fingerprint,
}

/// Where a waiter stands.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    line: LineId,
    number: u64,
}

/// Never empty.
struct Line {
    waiters: BTreeMap<u64, (Ticket, Moment)>,
    turn: u64,
    formed: Moment,
    is_standing: bool,
}

impl Line {
    fn end(&self, newest: bool) -> Option<(Ticket, Moment)> {
        if newest { self.waiters.values().next_back().copied() } else { self.waiters.values().next().copied() }
    }
}

#[derive(Default)]
pub(super) struct Lines {
    lines: BTreeMap<LineId, Line>,
    /// The first is served next.
    turns: BTreeMap<(Reverse<Priority>, u64), LineId>,
    /// The first gives way next: the longest line of the lowest priority.
    lengths: BTreeSet<(Priority, Reverse<usize>, Fingerprint)>,
    waiting: [usize; Priority::LEVELS],
    standing: usize,
    /// Numbers both waiters and turns.
    counter: u64,
}

impl Lines {
    pub(super) fn len(&self) -> usize {
        self.at_or_above(Priority::BACKGROUND)
    }

    pub(super) fn at_or_above(&self, priority: Priority) -> usize {
        self.waiting[priority.rank()..].iter().sum()
    }

    pub(super) fn count(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn any_standing(&self) -> bool {
        self.standing > 0
    }

    pub(super) fn add(&mut self, id: LineId, ticket: Ticket, now: Moment) -> Spot {
        self.counter += 1;
        let number = self.counter;
        let line = self.lines.entry(id).or_insert_with(|| {
            self.turns.insert((Reverse(id.priority), number), id);
            Line { waiters: BTreeMap::new(), turn: number, formed: now, is_standing: false }
        });
        line.waiters.insert(number, (ticket, now));
        let length = line.waiters.len();
        self.resize(id, length - 1, length);
        Spot { line: id, number }
    }

    pub(super) fn remove(&mut self, Spot { line: id, number }: Spot) {
        let Some(line) = self.lines.get_mut(&id) else { return };
        line.waiters.remove(&number);
        let length = line.waiters.len();
        if length == 0 {
            self.standing -= usize::from(line.is_standing);
            self.turns.remove(&(Reverse(id.priority), line.turn));
            self.lines.remove(&id);
        }
        self.resize(id, length + 1, length);
    }

    fn resize(&mut self, id: LineId, from: usize, to: usize) {
        self.lengths.remove(&(id.priority, Reverse(from), id.key));
        if to > 0 {
            self.lengths.insert((id.priority, Reverse(to), id.key));
        }
        let waiting = &mut self.waiting[id.priority.rank()];
        *waiting = *waiting + to - from;
    }

    /// The waiter to serve next, and when it arrived.
    pub(super) fn next(&self) -> Option<(Ticket, Moment)> {
        let line = self.lines.get(self.turns.values().next()?)?;
        line.end(line.is_standing)
    }

    /// Sends the line that is being served behind the others of its priority.
    pub(super) fn end_turn(&mut self) {
        let Some((_, id)) = self.turns.pop_first() else { return };
        self.counter += 1;
        self.turns.insert((Reverse(id.priority), self.counter), id);
        self.lines.entry(id).and_modify(|line| line.turn = self.counter);
    }

    /// Whether a newcomer finds this line standing. A burst that is draining, or a line that merely stays busy, is not.
    pub(super) fn check_standing(&mut self, id: LineId, is_full: bool, bounds: Bounds, now: Moment) -> bool {
        let Some(line) = self.lines.get_mut(&id) else { return false };
        if !line.is_standing && now - line.formed >= bounds.max_wait {
            let is_slow = line.end(false).is_some_and(|(_, arrived)| now - arrived >= bounds.max_wait.scaled(0.75));
            line.is_standing = is_full || is_slow;
            self.standing += usize::from(line.is_standing);
        }
        line.is_standing
    }

    /// The waiter that loses its place in a full queue to a newcomer for the line `newcomer`, if any does.
    pub(super) fn gives_way_to(&self, newcomer: LineId) -> Option<Ticket> {
        let &(priority, Reverse(longest), key) = self.lengths.first()?;
        let own = self.lines.get(&newcomer);
        let is_hog = priority == newcomer.priority && longest > own.map_or(0, |line| line.waiters.len()) + 1;
        let line = match priority < newcomer.priority || is_hog {
            true => self.lines.get(&LineId { priority, key })?,
            // A standing line serves its newest, so its oldest has the least hope.
            false => own.filter(|line| line.is_standing)?,
        };
        line.end(!line.is_standing).map(|(ticket, _)| ticket)
    }
}
