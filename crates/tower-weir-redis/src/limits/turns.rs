//! The order in which lanes and their callers run, so that this process and the server work at the same time.
//!
//! Only speed depends on it.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;

#[derive(Default)]
pub(super) struct Turns {
    is_gathering: AtomicBool,
}

impl Turns {
    /// Goes behind the callers that a lane has just answered, so that their next calls join its next batch.
    pub(super) async fn let_callers_run(&self) {
        self.is_gathering.store(true, Relaxed);
        requeue().await;
        self.is_gathering.store(false, Relaxed);
    }

    /// Lets a lane that is gathering send first. Batches that leave together are answered together, and from then on
    /// each side would idle while the other works.
    pub(super) async fn let_other_lane_send(&self) {
        if self.is_gathering.load(Relaxed) {
            requeue().await;
        }
    }
}

/// Goes to the back of the runtime's queue. tokio's `yield_now` would also wait for a poll of the sockets.
async fn requeue() {
    let mut has_yielded = false;
    poll_fn(|cx| match std::mem::replace(&mut has_yielded, true) {
        true => Poll::Ready(()),
        false => {
            cx.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await;
}
