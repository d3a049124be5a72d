//! The requests that a rate limit is holding back.
//!
//! This is not `queue`, whose waiters compete for the next grant by priority and can be displaced. Here each has booked
//! its own time, perhaps in a store, and only sleeps until then. There is no order to keep and no lock: just a count.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use tokio::sync::Notify;

use super::reservation::{Booking, Wait};
use crate::base::sync::AtomicUsize;
use crate::stats::Gauges;

pub(super) struct Waiters {
    gauges: Gauges,
    count: AtomicUsize,
    released: Arc<Notify>,
}

impl Waiters {
    pub(super) fn new(gauges: Gauges) -> Self {
        Self { gauges, count: AtomicUsize::new(0), released: Arc::default() }
    }

    /// A place, unless `most` are taken.
    pub(super) fn enter(self: &Arc<Self>, most: usize) -> Option<WaitingPlace> {
        self.count.try_update(Relaxed, Relaxed, |count| (count < most).then(|| count + 1)).ok()?;
        Some(WaitingPlace(self.clone()))
    }

    pub(super) fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    pub(super) fn release_all(&self) {
        self.released.notify_waiters();
    }
}

pub(super) struct WaitingPlace(Arc<Waiters>);

impl WaitingPlace {
    /// Keeps the place until `wait` ends, or everyone is released.
    pub(super) fn hold(self, mut wait: Wait) -> impl Future<Output = Option<Booking>> {
        // Made before the first poll, so that no release is missed.
        let released = self.0.released.clone().notified_owned();
        let queued = self.0.gauges.queued();
        async move {
            let (_place, _queued, mut released) = (self, queued, pin!(released));
            poll_fn(|cx| match released.as_mut().poll(cx) {
                Poll::Ready(()) => Poll::Ready(wait.cut_short()),
                Poll::Pending => Pin::new(&mut wait).poll(cx),
            })
            .await
        }
    }
}

impl Drop for WaitingPlace {
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, Relaxed);
    }
}
