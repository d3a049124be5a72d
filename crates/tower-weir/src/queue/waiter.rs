//! One request's wait.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, ready};

use tokio::time::{Sleep, sleep_until};

use super::{Step, Ticket, WaitQueue};
use crate::base::clock::{Clock, Moment};
use crate::request::rejection::Reason;

/// Whoever holds the queue that a waiter stands in.
pub(crate) trait Owner {
    fn clock(&self) -> &Clock;

    /// Locks the queue, and hands out the grants that are due before and after `visit`. `visit` learns when the next
    /// will fall due by time alone. `None` if the queue is gone, which it cannot be while a ticket is out.
    fn visit<T>(&self, now: Moment, visit: impl FnOnce(&mut WaitQueue, Moment) -> T) -> Option<T>;
}

/// Leaves the queue when dropped, even if it was never polled.
struct Waiter<O: Owner, G> {
    owner: O,
    ticket: Option<Ticket>,
    _guard: G,
}

impl<O: Owner, G> Drop for Waiter<O, G> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.owner.visit(self.owner.clock().now(), |queue, _| queue.leave(ticket));
        }
    }
}

/// Waits for the ticket's grant. `guard` lives for as long as the wait.
pub(crate) fn wait<O: Owner, G>(owner: O, ticket: Ticket, guard: G) -> impl Future<Output = Result<(), Reason>> {
    let mut waiter = Waiter { owner, ticket: Some(ticket), _guard: guard };
    async move {
        let mut timer = pin!(None::<Sleep>);
        poll_fn(|cx| {
            loop {
                let (now, mut waker) = (waiter.owner.clock().now(), Some(cx.waker().clone()));
                let step = waiter.owner.visit(now, |queue, next_event| queue.poll(ticket, now, next_event, &mut waker));
                match step.unwrap_or(Step::Done(Err(Reason::WaitTooLong))) {
                    Step::Done(result) => {
                        waiter.ticket = None;
                        return Poll::Ready(result);
                    }
                    Step::SleepUntil(wake) => timer.set(Some(sleep_until(waiter.owner.clock().instant(wake)))),
                }
                if let Some(timer) = timer.as_mut().as_pin_mut() {
                    ready!(timer.poll(cx));
                }
            }
        })
        .await
    }
}
