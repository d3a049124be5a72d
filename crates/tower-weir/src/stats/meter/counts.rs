//! One layer's counters and histogram. They are registered by its first request, so a recorder may come after `build`.

use std::sync::{Arc, OnceLock};

use metrics::{Counter, Histogram};

use super::catalogue::{Expected, Labels};
use super::{Event, Gauges};
use crate::base::clock::Nanos;
use crate::base::name::Name;
use crate::request::rejection::Reason;
use crate::stats::REASONS;

const EVENTS: usize = Event::DecidedWithoutStore as usize + 1;
const STORE_EVENTS: &[Event] = &[Event::StoreCall, Event::StoreError, Event::DecidedWithoutStore];

struct Handles {
    labels: Labels,
    events: [OnceLock<Counter>; EVENTS],
    refusals: [OnceLock<Counter>; REASONS],
    waits: OnceLock<Histogram>,
    gauges: Gauges,
}

#[derive(Clone)]
pub(crate) struct Meter(Arc<Handles>);

impl Meter {
    /// It takes over the gauges of `previous`, and moves them if the name is new.
    pub(crate) fn new(kind: &'static str, name: Name, previous: Option<&Self>) -> Self {
        let labels = Labels { kind, layer: name };
        Self(Arc::new(Handles {
            labels,
            events: Default::default(),
            refusals: std::array::from_fn(|_| OnceLock::new()),
            waits: OnceLock::new(),
            gauges: previous.map_or_else(|| Gauges::new(labels), |previous| previous.gauges().relabelled(labels)),
        }))
    }

    pub(crate) fn gauges(&self) -> &Gauges {
        &self.0.gauges
    }

    #[inline]
    pub(crate) fn count(&self, event: Event) {
        self.0.events[event as usize].get().unwrap_or_else(|| self.0.first_event(event)).increment(1);
    }

    pub(crate) fn refused(&self, reason: Reason) {
        self.0.refusals[reason as usize].get().unwrap_or_else(|| self.0.register().refusals(reason)).increment(1);
    }

    pub(crate) fn waited(&self, wait: Nanos) {
        self.0.waits.get().unwrap_or_else(|| self.0.register().waits()).record(wait.over(Nanos::SECOND));
    }
}

impl Handles {
    #[cold]
    fn first_event(&self, event: Event) -> &Counter {
        if STORE_EVENTS.contains(&event) {
            // Only these, since a limiter without a layer counts no requests.
            STORE_EVENTS.iter().for_each(|&event| _ = self.event(event));
        } else {
            self.register();
        }
        self.event(event)
    }

    #[cold]
    fn register(&self) -> &Self {
        let Expected { events, reasons, waits, .. } = self.labels.expected();
        events.iter().for_each(|&event| _ = self.event(event));
        reasons.iter().for_each(|&reason| _ = self.refusals(reason));
        waits.then(|| self.waits());
        self.gauges.register();
        self
    }

    fn event(&self, event: Event) -> &Counter {
        self.events[event as usize].get_or_init(|| self.labels.event(event))
    }

    fn refusals(&self, reason: Reason) -> &Counter {
        self.refusals[reason as usize].get_or_init(|| self.labels.refusals(reason))
    }

    fn waits(&self) -> &Histogram {
        self.waits.get_or_init(|| self.labels.waits())
    }
}
