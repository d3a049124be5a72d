//! The one wait queue, behind the leaky queue and the concurrency limit.
//!
//! It has no lock and no task of its own. Its owner locks it, hands out grants, and wakes the waiters after
//! unlocking. Time passes through the waiters' own timers.

mod lines;
mod waiter;

use std::collections::BTreeSet;
use std::task::Waker;

use slab::Slab;

use lines::{LineId, Lines, Next, Spot};
pub(crate) use lines::{LineKey, Ticket};
pub(crate) use waiter::{Owner, wait};

use crate::base::clock::{Moment, Nanos};
use crate::request::priority::Priority;
use crate::request::rejection::Reason;

/// A grant goes to someone else if its waiter is not polled for this long. Every waiter also looks at the queue this
/// often, so that one which is never polled cannot hold up the rest.
const CLAIM_TIME: Nanos = Nanos::SECOND;

/// The order in which a queue serves waiting requests of the same priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueOrder {
    /// First in, first out.
    Arrival,
    /// First in, first out, but last in, first out under lasting overload, so that requests are served while their
    /// callers are still waiting for them.
    ///
    /// The order switches when a *standing queue* forms, and switches back when the queue empties. In between, a
    /// request that has waited more than a quarter of `max_wait` is refused.
    ///
    /// A priority's queue counts as standing when both of these hold:
    ///
    /// - It is full, or its oldest request has waited 40% of `max_wait`.
    /// - It has not been empty for a whole `max_wait`, or it was standing a short time ago. For a priority above
    ///   `NORMAL`, it must not have been empty for 25 times `max_wait`.
    Adaptive,
}

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) capacity: usize,
    pub(crate) max_wait: Nanos,
    pub(crate) order: QueueOrder,
}

#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) priority: Priority,
    /// Keys take turns within a priority.
    pub(crate) key: LineKey,
    /// The last moment at which starting is of use to the caller.
    pub(crate) latest_start: Moment,
    /// Whether callers hold such requests to what can be served. A long queue of them is chance, and is not standing.
    pub(crate) is_invited: bool,
}

#[derive(Clone, Copy)]
enum State {
    Waiting(Spot),
    Granted(Moment),
    Refused(Reason),
}

struct Entry {
    state: State,
    expires: Moment,
    latest_start: Moment,
    /// What it hears if it expires.
    if_expired: Reason,
    waker: Option<Waker>,
}

enum Step {
    Done(Result<(), Reason>),
    SleepUntil(Moment),
}

#[derive(Default)]
pub(crate) struct WaitQueue {
    entries: Slab<Entry>,
    lines: Lines,
    unclaimed: BTreeSet<(Moment, Ticket)>,
    /// Grants that were never claimed, and that the owner has yet to take back.
    returned: usize,
    /// The waiter whose timer is set for the owner's next event.
    alarm: Option<(Ticket, Moment)>,
    wakers: Vec<Waker>,
    /// The share of recent grants that went past a lower priority.
    overtaking: f64,
    /// The last newcomer's `max_wait`, if the order is adaptive.
    adaptive_wait: Option<Nanos>,
}

impl WaitQueue {
    pub(crate) fn waiting(&self) -> usize {
        self.lines.len()
    }

    /// How many would go before a newcomer of this priority.
    pub(crate) fn ahead_of(&self, priority: Priority) -> usize {
        self.lines.at_or_above(priority)
    }

    /// How many wait, with a key that hogs the queue counting for little: keys take turns, so it delays nobody else.
    pub(crate) fn waiting_fairly(&self) -> f64 {
        (self.lines.count() as f64).powi(2) / self.waiting().max(1) as f64
    }

    /// How many grants it takes to move the lowest priority up one place.
    pub(crate) fn grants_per_place(&self) -> f64 {
        1.0 / (1.0 - self.overtaking).max(0.25)
    }

    pub(crate) fn is_standing(&self) -> bool {
        self.lines.any_standing()
    }

    /// Whether every ticket is spent.
    pub(crate) fn is_unused(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn join(&mut self, arrival: Arrival, bounds: Bounds, now: Moment) -> Result<Ticket, Reason> {
        let line = LineId { priority: arrival.priority, key: arrival.key };
        let is_full = self.waiting() >= bounds.capacity;
        self.adaptive_wait = (bounds.order == QueueOrder::Adaptive && !arrival.is_invited).then_some(bounds.max_wait);
        if self.adaptive_wait.is_none() {
            self.lines.end_standing();
        }
        let short_wait =
            self.adaptive_wait.and_then(|max_wait| self.lines.check_standing(line, is_full, max_wait, now));
        if is_full {
            let evicted = self.lines.gives_way_to(line).ok_or(Reason::QueueFull)?;
            self.conclude(evicted, State::Refused(Reason::QueueFull));
        }
        let gives_up = now + short_wait.unwrap_or(bounds.max_wait);
        let (expires, if_expired) = match arrival.latest_start < gives_up {
            true => (arrival.latest_start, Reason::DeadlinePassed),
            false => (gives_up, Reason::WaitTooLong),
        };
        let vacant = self.entries.vacant_entry();
        let ticket = Ticket(vacant.key());
        vacant.insert(Entry {
            state: State::Waiting(self.lines.add(line, ticket, now)),
            expires,
            latest_start: arrival.latest_start,
            if_expired,
            waker: None,
        });
        Ok(ticket)
    }

    /// When the waiter that is next in turn arrived.
    pub(crate) fn next_arrived(&self) -> Option<Moment> {
        self.lines.next().map(|next| next.arrived)
    }

    /// Offers a grant that fell due at `due` to the waiter that is next in turn. If that one had expired by then, it
    /// is refused instead, and this gives `false`.
    pub(crate) fn offer(&mut self, due: Moment, now: Moment) -> bool {
        if let Some(max_wait) = self.adaptive_wait {
            self.lines.check_next_standing(max_wait, due);
        }
        let Some(Next { ticket, stale_at, .. }) = self.lines.next() else { return false };
        let Entry { expires, if_expired, .. } = self.entries[ticket.0];
        if expires.min(stale_at) < due {
            self.conclude(ticket, State::Refused(if expires < due { if_expired } else { Reason::WaitTooLong }));
            return false;
        }
        self.overtaking += (f64::from(self.lines.next_overtakes()) - self.overtaking) / 32.0;
        self.lines.end_turn();
        self.conclude(ticket, State::Granted(now));
        self.unclaimed.insert((now, ticket));
        true
    }

    /// Lets every waiter go, and tells how many there were.
    pub(crate) fn grant_all(&mut self, now: Moment) -> usize {
        (0..self.waiting()).filter(|_| self.offer(Moment::ZERO, now)).count()
    }

    /// Expires the grants that nobody claimed, and tells how many came back since the last call.
    pub(crate) fn take_returned(&mut self, now: Moment) -> usize {
        while let Some(&(_, ticket)) = self.unclaimed.first().filter(|(granted, _)| *granted + CLAIM_TIME <= now) {
            self.conclude(ticket, State::Refused(Reason::WaitTooLong));
        }
        std::mem::take(&mut self.returned)
    }

    /// Sees to it that some waiter will be awake at `next_event`, and hands over the wakers that are due.
    pub(crate) fn take_wakers(&mut self, next_event: Moment) -> Vec<Waker> {
        if next_event < self.alarm.map_or(Moment::NEVER, |(_, at)| at)
            && let Some(Next { ticket, .. }) = self.lines.next()
        {
            self.wakers.extend(self.entries[ticket.0].waker.take());
        }
        std::mem::take(&mut self.wakers)
    }

    /// Moves an entry to a final state, and undoes the one that it was in.
    fn conclude(&mut self, ticket: Ticket, state: State) {
        let entry = &mut self.entries[ticket.0];
        self.wakers.extend(entry.waker.take());
        match std::mem::replace(&mut entry.state, state) {
            State::Waiting(spot) => self.lines.remove(spot),
            State::Granted(at) => self.returned += usize::from(self.unclaimed.remove(&(at, ticket))),
            State::Refused(_) => {}
        }
        self.alarm.take_if(|(holder, _)| *holder == ticket);
    }

    /// Swaps `waker` in. The old one goes back to the caller, to be dropped outside the lock.
    fn poll(&mut self, ticket: Ticket, now: Moment, next_event: Moment, waker: &mut Option<Waker>) -> Step {
        let entry = &mut self.entries[ticket.0];
        let result = match entry.state {
            State::Waiting(_) if now < entry.expires => {
                std::mem::swap(&mut entry.waker, waker);
                let oldest_grant = self.unclaimed.first().map_or(now, |(granted, _)| *granted);
                let mut wake = entry.expires.min(oldest_grant + CLAIM_TIME);
                // An alarm in the past belongs to a waiter that is not being polled.
                if self.alarm.is_none_or(|(holder, at)| holder == ticket || at > next_event || at <= now) {
                    self.alarm = Some((ticket, next_event));
                    wake = wake.min(next_event);
                }
                return Step::SleepUntil(wake);
            }
            State::Waiting(_) => Err(entry.if_expired),
            // A busy runtime can poll it late. Leaving then passes the grant on.
            State::Granted(_) if now > entry.latest_start => Err(Reason::DeadlinePassed),
            State::Granted(at) => {
                self.unclaimed.remove(&(at, ticket));
                Ok(())
            }
            State::Refused(reason) => Err(reason),
        };
        *waker = self.leave(ticket).or(waker.take());
        Step::Done(result)
    }

    /// Spends the ticket. A grant that it held goes back to the owner. Gives the waker, to be dropped outside the lock.
    fn leave(&mut self, ticket: Ticket) -> Option<Waker> {
        let waker = self.entries[ticket.0].waker.take();
        self.conclude(ticket, State::Refused(Reason::WaitTooLong));
        self.entries.remove(ticket.0);
        waker
    }
}
