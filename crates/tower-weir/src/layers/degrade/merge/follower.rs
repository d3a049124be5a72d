//! The wait of a request for another's reply.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use http::{HeaderMap, Response};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::flights::Seat;
use super::leader::Leader;
use super::merger::{Merger, Role, Standing};
use super::progress::{Failure, Outcome, Progress, Variant};
use crate::base::clock::after;
use crate::layers::degrade::read::Read;
use crate::request::protocol::Head;

/// How a follower's wait ends.
pub(in crate::layers::degrade) enum Parting {
    Reply(Response<Bytes>),
    /// With the whole response, if that may be shared.
    Failure(Failure, Option<Response<Bytes>>),
    DeadlinePassed,
    /// It makes a call after all, perhaps for the others too.
    Call(Option<Box<Leader>>),
}

pub(in crate::layers::degrade) struct Follower {
    merger: Merger,
    read: Arc<Read>,
    standing: Standing,
    request: HeaderMap,
    /// `None` only while it changes flights.
    seat: Option<Seat>,
    gives_up_at: Instant,
    releases: watch::Receiver<()>,
}

impl Follower {
    pub(in crate::layers::degrade) fn new(merger: &Merger, read: &Arc<Read>, head: &Head<'_>, seat: Seat) -> Self {
        Self {
            merger: merger.clone(),
            read: read.clone(),
            standing: Standing::of(head),
            request: head.headers().clone(),
            seat: Some(seat),
            gives_up_at: after(Instant::now(), merger.max_wait),
            releases: merger.flights.releases(),
        }
    }

    pub(in crate::layers::degrade) async fn wait(self) -> Parting {
        let deadline = self.standing.deadline.map(|deadline| deadline.instant()).filter(|&at| at <= self.gives_up_at);
        let mut releases = self.releases.clone();
        let mut timer = pin!(sleep_until(deadline.unwrap_or(self.gives_up_at)));
        let (mut released, mut following) = (pin!(releases.changed()), pin!(self.follow()));
        // The deadline comes first, so that a request which is too late does not take over a call.
        poll_fn(|cx| {
            if timer.as_mut().poll(cx).is_ready() {
                return Poll::Ready(if deadline.is_some() { Parting::DeadlinePassed } else { Parting::Call(None) });
            }
            match released.as_mut().poll(cx) {
                Poll::Ready(_) => Poll::Ready(Parting::Call(None)),
                Poll::Pending => following.as_mut().poll(cx),
            }
        })
        .await
    }

    /// A second reply of no use for the same reason ends the wait, or followers would call in single file.
    async fn follow(mut self) -> Parting {
        let (mut variant, mut was_let_down) = (None::<Arc<Variant>>, false);
        while let Some(seat) = self.seat.take() {
            let progress = self.watch(seat).await;
            let copy = || progress.reply.as_ref()?.answer(&self.request, false, self.read.cache.clock.now());
            match &progress.outcome {
                _ if self.is_for_others(&progress) => {
                    if std::mem::replace(&mut variant, progress.variant.clone()).is_some() {
                        break;
                    }
                }
                Outcome::Cancelled => {}
                Outcome::Unshareable => break,
                Outcome::Failure(failure) => return Parting::Failure(failure.clone(), copy()),
                Outcome::Success if progress.reply.is_some() => {
                    return copy().map_or(Parting::Call(None), Parting::Reply);
                }
                Outcome::Success | Outcome::Refused if !was_let_down => was_let_down = true,
                Outcome::Refused => break,
                Outcome::Success => {
                    // Two bodies in a row did not end in time, so it is likely a stream.
                    self.merger.flights.mark_unshareable(self.read.fetch.target.view);
                    break;
                }
            }
            let vary = variant.as_ref().map(|variant| variant.vary.as_slice());
            match self.merger.join(&self.read.again(), self.standing, &self.request, vary) {
                Role::Leader(leader) => return Parting::Call(Some(leader)),
                Role::Follower(seat) => self.seat = Some(seat),
                Role::Alone => {}
            }
        }
        Parting::Call(None)
    }

    fn is_for_others(&self, progress: &Progress) -> bool {
        progress.variant.as_ref().is_some_and(|variant| !variant.suits(&self.request))
    }

    /// Waits until the flight ends, its body is overdue, or its reply proves to be another variant.
    async fn watch(&self, mut seat: Seat) -> Progress {
        loop {
            let progress = seat.progress.borrow_and_update().clone();
            let goes_on = match progress.body_due {
                _ if self.is_for_others(&progress) => false,
                Some(due) => matches!(timeout_at(due, seat.progress.changed()).await, Ok(Ok(()))),
                None => seat.progress.changed().await.is_ok(),
            };
            if !goes_on {
                return progress;
            }
        }
    }
}
