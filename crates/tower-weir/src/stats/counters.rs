//! Counts that every request adds to.

use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::{Event, Meter, REASONS, Stats, thread_number};
use crate::base::clock::Nanos;
use crate::base::name::Name;
use crate::base::sync::AtomicU64;
use crate::request::rejection::Reason;

/// The counts of one thread, which keeps cores off each other's cache lines. Stripe 0 is shared by any further threads.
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

pub(crate) struct Counters {
    stripes: Arc<[Stripe]>,
    pub(crate) meter: Meter,
}

impl Counters {
    /// They go on from `previous`, if there is one.
    pub(crate) fn new(kind: &'static str, name: Name, previous: Option<&Self>) -> Self {
        static STRIPES: LazyLock<usize> = LazyLock::new(|| {
            let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
            cores.min(60) + 4
        });
        let fresh = || (0..*STRIPES).map(|_| Stripe::default()).collect();
        Self {
            stripes: previous.map_or_else(fresh, |previous| previous.stripes.clone()),
            meter: Meter::new(kind, name, previous.map(|previous| &previous.meter)),
        }
    }

    #[inline]
    fn add(&self, amount: u64, counter: impl Fn(&Stripe) -> &AtomicU64) {
        let thread = thread_number::get();
        match self.stripes.get(thread).filter(|_| thread != 0).map(&counter) {
            // Nobody else writes here, so this needs no locked instruction.
            Some(own) => own.store(own.load(Relaxed).wrapping_add(amount), Relaxed),
            None => _ = counter(&self.stripes[0]).fetch_add(amount, Relaxed),
        }
    }

    #[inline]
    pub(crate) fn admitted(&self) {
        self.meter.count(Event::Admitted);
        self.add(1, |stripe| &stripe.admitted);
    }

    pub(crate) fn refused(&self, reason: Reason) {
        self.meter.refused(reason);
        self.add(1, |stripe| &stripe.refused[reason as usize]);
    }

    pub(crate) fn would_refuse(&self) {
        self.meter.count(Event::WouldRefuse);
        self.add(1, |stripe| &stripe.would_refuse);
    }

    pub(crate) fn degraded(&self) {
        self.meter.count(Event::Degraded);
        self.add(1, |stripe| &stripe.degraded);
    }

    pub(crate) fn waited(&self, wait: Nanos) {
        self.meter.waited(wait);
        self.add(1, |stripe| &stripe.waited);
        self.add(wait.0 / 1000, |stripe| &stripe.wait_micros);
    }

    pub(crate) fn snapshot(&self) -> Stats {
        let sum = |counter: &dyn Fn(&Stripe) -> &AtomicU64| {
            self.stripes.iter().fold(0, |total: u64, stripe| total.wrapping_add(counter(stripe).load(Relaxed)))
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
