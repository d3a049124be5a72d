//! Runs requests in tokio's paused time, to the nanosecond.

use std::future::poll_fn;
use std::pin::{Pin, pin};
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
    backend: &'a Backend,
    /// The runtime's start, from which its ticks are counted.
    origin: Instant,
    now: Instant,
    unfinished: FuturesUnordered<Pin<Box<F>>>,
    bell: Arc<Bell>,
}

impl<'a, F: Future<Output = ()>> Executor<'a, F> {
    /// No time may have passed in the runtime yet.
    pub(super) fn new(backend: &'a Backend) -> Self {
        let now = Instant::now();
        Self { backend, origin: now, now, unfinished: FuturesUnordered::new(), bell: Arc::default() }
    }

    pub(super) fn unfinished(&self) -> usize {
        self.unfinished.len()
    }

    pub(super) fn start(&mut self, request: F) {
        let mut request = Box::pin(request);
        if request.as_mut().now_or_never().is_none() {
            self.unfinished.push(request);
            self.bell.has_rung.store(true, Relaxed);
        }
    }

    /// Lets all that is due happen, until `elapsed` has passed since the start.
    pub(super) async fn run_until(&mut self, elapsed: Duration) {
        let end = self.origin + elapsed;
        loop {
            self.poll_woken();
            if self.backend.end_calls(self.now) {
                continue;
            }
            if self.now >= end {
                return;
            }
            self.move_towards(self.backend.next_end().map_or(end, |next| next.min(end))).await;
        }
    }

    /// Every wait in a layer has a bound, so this ends.
    pub(super) async fn finish(&mut self) {
        while !self.unfinished.is_empty() {
            let elapsed = self.now - self.origin;
            self.run_until(elapsed + elapsed.max(TICK)).await;
        }
    }

    fn poll_woken(&mut self) {
        while self.bell.has_rung.swap(false, Relaxed) {
            let waker = Waker::from(self.bell.clone());
            while self.unfinished.poll_next_unpin(&mut Context::from_waker(&waker)) == Poll::Ready(Some(())) {}
        }
    }

    /// Stops early if a layer's timer wakes a request.
    async fn move_towards(&mut self, goal: Instant) {
        let tick_before = |instant: Instant| {
            instant - Duration::from_nanos((instant - self.origin).subsec_nanos() as u64 % 1_000_000)
        };
        let (last_tick, goal_tick) = (tick_before(self.now), tick_before(goal));
        if self.unfinished.is_empty() || goal_tick == last_tick {
            // No timer can be due. The clock moves before `advance` yields, and the yield would be most of the work.
            _ = advance(goal - self.now).now_or_never();
        } else if last_tick < self.now {
            // tokio's clock jumps by whole ticks, so it must start from one.
            advance(last_tick + TICK - self.now).await;
        } else {
            let mut sleep = pin!(sleep_until(goal_tick));
            poll_fn(|cx| {
                self.bell.listener.register(cx.waker());
                if self.bell.has_rung.load(Relaxed) { Poll::Ready(()) } else { sleep.as_mut().poll(cx) }
            })
            .await;
        }
        self.now = Instant::now();
    }
}
