//! What a layer has done so far.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::clock::Nanos;
use crate::rejection::Reason;

const REASONS: usize = Reason::ALL.len();

/// A layer's counts since it was built, and its present load. What does not apply to a layer stays 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Requests handed to the inner service.
    pub admitted: u64,
    /// Requests refused. [`Stats::refused_for`] tells why.
    pub refused: u64,
    /// Requests that passed only because the layer was in shadow.
    pub would_refuse: u64,
    /// Requests that had to wait for their answer from this layer.
    pub waited: u64,
    /// The sum of those waits.
    pub wait_time: Duration,
    /// Requests waiting now.
    pub waiting: usize,
    /// Concurrency slots in use now.
    pub in_flight: usize,
    /// The concurrency limit now.
    pub limit: Option<usize>,
    /// Keys tracked now.
    pub keys: usize,
    /// Requests whose key found the table full, whether they were then refused or let through.
    pub table_full: u64,
    /// Calls made to a rate limit's store.
    pub store_calls: u64,
    /// Those of them that failed or were not answered in time.
    pub store_failures: u64,
    /// Whether the latest of them did.
    pub store_is_failing: bool,
    /// Requests that were decided by `when_store_down`.
    pub decided_without_store: u64,
    /// Replies that came from the fallback or the last-good cache.
    pub degraded: u64,
    /// The size of the last-good cache now.
    pub cached_bytes: u64,
    pub(crate) refused_by_reason: [u64; REASONS],
}

impl Stats {
    /// Requests refused for `reason`.
    pub fn refused_for(&self, reason: Reason) -> u64 {
        self.refused_by_reason[reason as usize]
    }
}

/// The counts of the threads that share one stripe. Stripes keep cores off each other's cache lines.
#[derive(Default)]
#[repr(align(64))]
struct Stripe {
    admitted: AtomicU64,
    would_refuse: AtomicU64,
    waited: AtomicU64,
    wait_micros: AtomicU64,
    degraded: AtomicU64,
    refused: [AtomicU64; REASONS],
}

pub(crate) struct Counters(Box<[Stripe]>);

impl Counters {
    pub(crate) fn new() -> Self {
        static STRIPES: LazyLock<usize> = LazyLock::new(|| {
            let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
            (cores.min(16) * 2).next_power_of_two()
        });
        Self((0..*STRIPES).map(|_| Stripe::default()).collect())
    }

    #[inline]
    fn stripe(&self) -> &Stripe {
        static THREADS: AtomicUsize = AtomicUsize::new(1);
        thread_local!(static THREAD: Cell<usize> = const { Cell::new(0) });
        if THREAD.get() == 0 {
            THREAD.set(THREADS.fetch_add(1, Relaxed));
        }
        &self.0[THREAD.get() & (self.0.len() - 1)]
    }

    #[inline]
    pub(crate) fn admitted(&self) {
        self.stripe().admitted.fetch_add(1, Relaxed);
    }

    pub(crate) fn refused(&self, reason: Reason) {
        self.stripe().refused[reason as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn would_refuse(&self) {
        self.stripe().would_refuse.fetch_add(1, Relaxed);
    }

    pub(crate) fn degraded(&self) {
        self.stripe().degraded.fetch_add(1, Relaxed);
    }

    pub(crate) fn waited(&self, wait: Nanos) {
        let stripe = self.stripe();
        stripe.waited.fetch_add(1, Relaxed);
        stripe.wait_micros.fetch_add(wait.0 / 1000, Relaxed);
    }

    pub(crate) fn snapshot(&self) -> Stats {
        let sum = |counter: &dyn Fn(&Stripe) -> &AtomicU64| {
            self.0.iter().fold(0, |total: u64, stripe| total.wrapping_add(counter(stripe).load(Relaxed)))
        };
        let refused_by_reason: [u64; REASONS] = std::array::from_fn(|reason| sum(&|stripe| &stripe.refused[reason]));
        Stats {
            admitted: sum(&|stripe| &stripe.admitted),
            refused: refused_by_reason.iter().sum(),
            would_refuse: sum(&|stripe| &stripe.would_refuse),
            waited: sum(&|stripe| &stripe.waited),
            wait_time: Duration::from_micros(sum(&|stripe| &stripe.wait_micros)),
            degraded: sum(&|stripe| &stripe.degraded),
            refused_by_reason,
            ..Stats::default()
        }
    }
}
