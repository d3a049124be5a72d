//! The order of a wait queue: a line for each priority and key. The highest priority is served first, and its keys
//! take turns.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::base::clock::{Moment, Nanos};
use crate::request::priority::Priority;

/// As shares of `max_wait`: the wait of a line's oldest at which it may be standing, and the longest wait once it is.
const SLOW: f64 = 0.4;
const SHORT_WAIT: f64 = 0.25;
/// Arrival order loses the fewest requests when a priority only just fills the backend, so the important ones keep it
/// this many times as long.
const IMPORTANT_PATIENCE: u64 = 25;
/// For this many times `max_wait` after a line stood, the overload is taken to go on: the next need not last first.
const RELAPSE: u64 = 10;

/// A waiter's claim on its entry, which lasts until `poll` gives its answer or it leaves.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(pub(super) usize);

/// Two words that tell one caller's line from another's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LineKey(pub(crate) (u64, u64));

impl LineKey {
    /// The line of the requests that have no key.
    pub(crate) const NONE: Self = Self((0, 0));
}

/// The waiter to serve next.
pub(super) struct Next {
    pub(super) ticket: Ticket,
    pub(super) arrived: Moment,
    /// In a standing line, when it has waited too long to be worth serving.
    pub(super) stale_at: Moment,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LineId {
    pub(super) priority: Priority,
    pub(super) key: LineKey,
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
    /// How long its waiters may wait, once it is standing.
    short_wait: Option<Nanos>,
}

impl Line {
    fn is_standing(&self) -> bool {
        self.short_wait.is_some()
    }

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
    lengths: BTreeSet<(Priority, Reverse<usize>, LineKey)>,
    waiting: [usize; Priority::LEVELS],
    standing: usize,
    relapse_until: [Moment; Priority::LEVELS],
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
            Line { waiters: BTreeMap::new(), turn: number, formed: now, short_wait: None }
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
            self.standing -= usize::from(line.is_standing());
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

    pub(super) fn next(&self) -> Option<Next> {
        let line = self.lines.get(self.turns.values().next()?)?;
        let (ticket, arrived) = line.end(line.is_standing())?;
        Some(Next { ticket, arrived, stale_at: line.short_wait.map_or(Moment::NEVER, |wait| arrived + wait) })
    }

    /// Whether the waiter to serve next goes past one of a lower priority.
    pub(super) fn next_overtakes(&self) -> bool {
        self.turns.values().next().is_some_and(|id| self.at_or_above(id.priority) < self.len())
    }

    /// Sends the line that is being served behind the others of its priority.
    pub(super) fn end_turn(&mut self) {
        let Some((_, id)) = self.turns.pop_first() else { return };
        self.counter += 1;
        self.turns.insert((Reverse(id.priority), self.counter), id);
        self.lines.entry(id).and_modify(|line| line.turn = self.counter);
    }

    /// The short wait that a newcomer gets, if it finds this line standing. A burst that is draining is not standing,
    /// nor is a line that merely stays busy.
    pub(super) fn check_standing(&mut self, id: LineId, is_full: bool, max_wait: Nanos, now: Moment) -> Option<Nanos> {
        let lines = self.count();
        let line = self.lines.get_mut(&id)?;
        let relapse_until = &mut self.relapse_until[id.priority.rank()];
        // A key with less than its share of the queue is not the one that overloads it.
        if !line.is_standing() && line.waiters.len() * lines >= self.waiting[id.priority.rank()] {
            let has_lasted = match id.priority > Priority::NORMAL {
                true => now - line.formed >= max_wait.times(IMPORTANT_PATIENCE),
                false => now - line.formed >= max_wait || now < *relapse_until,
            };
            let is_slow = line.end(false).is_some_and(|(_, arrived)| now - arrived >= max_wait.scaled(SLOW));
            if has_lasted && (is_full || is_slow) {
                line.short_wait = Some(Nanos::ZERO);
                self.standing += 1;
            }
        }
        // Under lasting overload a line never empties, so it must follow a change of `max_wait` as it stands.
        line.short_wait = line.short_wait.map(|_| max_wait.scaled(SHORT_WAIT));
        // With keys, one key's overload says nothing about the next.
        if line.is_standing() && id.key == LineKey::NONE {
            *relapse_until = now + max_wait.times(RELAPSE);
        }
        line.short_wait
    }

    /// Returns every line to the order of arrival.
    pub(super) fn end_standing(&mut self) {
        if std::mem::take(&mut self.standing) > 0 {
            self.lines.values_mut().for_each(|line| line.short_wait = None);
        }
    }

    /// Checks the line that is next in turn, which a shedder may be keeping all newcomers from.
    pub(super) fn check_next_standing(&mut self, max_wait: Nanos, now: Moment) {
        if let Some(&id) = self.turns.values().next() {
            self.check_standing(id, false, max_wait, now);
        }
    }

    /// The waiter that loses its place in a full queue to a newcomer for the line `newcomer`, if any does.
    pub(super) fn gives_way_to(&self, newcomer: LineId) -> Option<Ticket> {
        let &(priority, Reverse(longest), key) = self.lengths.first()?;
        let own = self.lines.get(&newcomer);
        let is_hog = priority == newcomer.priority && longest > own.map_or(0, |line| line.waiters.len()) + 1;
        let line = match priority < newcomer.priority || is_hog {
            true => self.lines.get(&LineId { priority, key })?,
            // A standing line serves its newest, so its oldest has the least hope.
            false => own.filter(|line| line.is_standing())?,
        };
        line.end(!line.is_standing()).map(|(ticket, _)| ticket)
    }
}
