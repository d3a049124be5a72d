//! Counts that every request adds to.

use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::{Event, Meter, Stats, thread_number};
use crate::base::clock::Nanos;
use crate::base::name::Name;
use crate::base::sync::AtomicU64;
use crate::request::priority::Priority;
use crate::request::rejection::Reason;

/// The counts of one thread, which keeps cores off each other's cache lines. Stripe 0 is shared by any further threads.
#[repr(align(64))]
struct Stripe([AtomicU64; COUNTS]);

// After the events.
const WAITED: usize = Event::COUNT;
const WAIT_MICROS: usize = Event::COUNT + 1;
const SHED: usize = Event::COUNT + 2;
const WOULD_SHED: usize = SHED + Priority::LEVELS;
const COUNTS: usize = WOULD_SHED + Priority::LEVELS;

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
        let fresh = || (0..*STRIPES).map(|_| Stripe(std::array::from_fn(|_| AtomicU64::new(0)))).collect();
        Self {
            stripes: previous.map_or_else(fresh, |previous| previous.stripes.clone()),
            meter: Meter::new(kind, name, previous.map(|previous| &previous.meter)),
        }
    }

    #[inline]
    fn add(&self, index: usize, amount: u64) {
        let thread = thread_number::get();
        match self.stripes.get(thread).filter(|_| thread != 0).map(|stripe| &stripe.0[index]) {
            // Nobody else writes here, so this needs no locked instruction.
            Some(own) => own.store(own.load(Relaxed).wrapping_add(amount), Relaxed),
            None => _ = self.stripes[0].0[index].fetch_add(amount, Relaxed),
        }
    }

    #[inline(always)]
    pub(crate) fn count(&self, event: Event) {
        self.meter.count(event);
        self.add(event.index(), 1);
    }

    #[inline]
    pub(crate) fn admitted(&self) {
        self.count(Event::Admitted);
    }

    pub(crate) fn refused(&self, reason: Reason) {
        self.count(Event::Refused(reason));
    }

    pub(crate) fn would_refuse(&self) {
        self.count(Event::WouldRefuse);
    }

    pub(crate) fn shed(&self, priority: Priority, in_shadow: bool) {
        self.add(if in_shadow { WOULD_SHED } else { SHED } + priority.rank(), 1);
    }

    pub(crate) fn degraded(&self) {
        self.count(Event::Degraded);
    }

    pub(crate) fn merged(&self) {
        self.count(Event::Merged);
    }

    pub(crate) fn waited(&self, wait: Nanos) {
        self.meter.waited(wait);
        self.add(WAITED, 1);
        self.add(WAIT_MICROS, wait.0 / 1000);
    }

    pub(crate) fn snapshot(&self) -> Stats {
        let sum = |index: usize| self.stripes.iter().map(|its| its.0[index].load(Relaxed)).fold(0, u64::wrapping_add);
        let refused_by_reason = std::array::from_fn(|reason| sum(Event::Refused(Reason::ALL[reason]).index()));
        Stats {
            admitted: sum(Event::Admitted.index()),
            refused: refused_by_reason.iter().sum(),
            would_refuse: sum(Event::WouldRefuse.index()),
            waited: sum(WAITED),
            wait_time: Duration::from_micros(sum(WAIT_MICROS)),
            degraded: sum(Event::Degraded.index()),
            untrusted: sum(Event::Untrusted.index()),
            malformed: sum(Event::Malformed.index()),
            merged: sum(Event::Merged.index()),
            refused_by_reason,
            shed: std::array::from_fn(|rank| sum(SHED + rank)),
            would_shed: std::array::from_fn(|rank| sum(WOULD_SHED + rank)),
            ..Stats::default()
        }
    }
}
