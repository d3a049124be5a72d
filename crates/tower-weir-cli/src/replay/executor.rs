//! Runs requests in tokio's paused time, to the nanosecond.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::task::AtomicWaker;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, advance, sleep_until};

use super::backend::Backend;

/// The resolution of tokio's timers, which the layers use.
const TICK: Duration = Duration::from_millis(1);

/// Notes that a request can go on, and wakes the executor.
#[derive(Default)]
struct Bell {
    has_rung: AtomicBool,
    listener: AtomicWaker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Relaxed);
        self.listener.wake();
    }
}

pub(super) struct Executor<'a, F> {
    /// It has the time since `origin`, which is quicker to read than tokio's paused clock.
    backend: &'a Backend,
    /// The runtime's start, from which its ticks are counted.
    origin: Instant,
    unfinished: FuturesUnordered<F>,
    bell: Arc<Bell>,
}

impl<'a, F: Future<Output = ()> + Unpin> Executor<'a, F> {
    /// No time may have passed in the runtime yet.
    pub(super) fn new(backend: &'a Backend) -> Self {
        Self { backend, origin: Instant::now(), unfinished: FuturesUnordered::new(), bell: Arc::default() }
    }

    pub(super) fn unfinished(&self) -> usize {
        self.unfinished.len()
    }

    pub(super) fn start(&mut self, mut request: F) {
        if (&mut request).now_or_never().is_none() {
            self.unfinished.push(request);
            self.bell.has_rung.store(true, Relaxed);
        }
    }

    /// Lets all that is due happen, until `end` has passed since the start.
    pub(super) async fn run_until(&mut self, end: Duration) {
        loop {
            self.poll_woken();
            if self.backend.end_calls() {
                continue;
            }
            let now = self.backend.now.get();
            if now >= end {
                return;
            }
            let goal = self.backend.next_end().map_or(end, |next| next.min(end));
            if self.unfinished.is_empty() || tick_before(goal) == tick_before(now) {
                // No timer can be due. The clock moves before `advance` yields, and the yield would be most of the work.
                _ = advance(goal - now).now_or_never();
                self.backend.now.set(goal);
            } else {
                self.run_timers(now, tick_before(goal)).await;
                self.backend.now.set(self.origin.elapsed());
            }
        }
    }

    /// Every wait in a layer has a bound, so this ends.
    pub(super) async fn finish(&mut self) {
        while !self.unfinished.is_empty() {
            let now = self.backend.now.get();
            self.run_until(now + now.max(TICK)).await;
        }
    }

    fn poll_woken(&mut self) {
        while self.bell.has_rung.load(Relaxed) {
            self.bell.has_rung.store(false, Relaxed);
            let waker = Waker::from(self.bell.clone());
            while self.unfinished.poll_next_unpin(&mut Context::from_waker(&waker)) == Poll::Ready(Some(())) {}
        }
    }

    /// Moves towards `tick`, and stops early if a layer's timer wakes a request.
    async fn run_timers(&self, now: Duration, tick: Duration) {
        if tick_before(now) < now {
            // tokio's clock jumps by whole ticks, so it must start from one.
            return advance(tick_before(now) + TICK - now).await;
        }
        let mut sleep = pin!(sleep_until(self.origin + tick));
        poll_fn(|cx| {
            self.bell.listener.register(cx.waker());
            if self.bell.has_rung.load(Relaxed) { Poll::Ready(()) } else { sleep.as_mut().poll(cx) }
        })
        .await;
    }
}

fn tick_before(time: Duration) -> Duration {
    Duration::from_secs(time.as_secs()) + TICK * time.subsec_millis()
}
