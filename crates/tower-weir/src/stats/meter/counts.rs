//! One layer's counters and histogram. They are registered by its first request, so a recorder may come after `build`.

use std::sync::{Arc, OnceLock};

use metrics::{Counter, Histogram};

use super::catalogue::Labels;
use super::{Event, Gauges, Level};
use crate::base::clock::Nanos;
use crate::base::name::Name;

const STORE_EVENTS: &[Event] = &[Event::StoreCall, Event::StoreError, Event::DecidedWithoutStore];

struct Handles {
    labels: Labels,
    counters: [OnceLock<Counter>; Event::COUNT],
    waits: OnceLock<Histogram>,
    gauges: Gauges,
}

#[derive(Clone)]
pub(crate) struct Meter(Arc<Handles>);

impl Meter {
    /// It takes over the gauges of `previous`, and moves them if the name is new.
    pub(crate) fn new(kind: &'static str, name: Name, previous: Option<&Self>) -> Self {
        let labels = Labels { kind, layer: name };
        let gauges = previous.map_or_else(|| Gauges::new(labels), |previous| previous.gauges().relabelled(labels));
        let counters = [const { OnceLock::new() }; Event::COUNT];
        Self(Arc::new(Handles { labels, counters, waits: OnceLock::new(), gauges }))
    }

    pub(crate) fn gauges(&self) -> &Gauges {
        &self.0.gauges
    }

    #[inline]
    pub(crate) fn count(&self, event: Event) {
        self.0.counters[event.index()].get().unwrap_or_else(|| self.0.first(event)).increment(1);
    }

    pub(crate) fn waited(&self, wait: Nanos) {
        self.0.waits.get().unwrap_or_else(|| self.0.register().waits()).record(wait.over(Nanos::SECOND));
    }
}

impl Handles {
    #[cold]
    fn first(&self, event: Event) -> &Counter {
        if STORE_EVENTS.contains(&event) {
            // Only these, since a limiter without a layer counts no requests.
            STORE_EVENTS.iter().for_each(|&event| _ = self.counter(event));
        } else {
            self.register();
        }
        self.counter(event)
    }

    #[cold]
    fn register(&self) -> &Self {
        let (events, levels) = self.labels.expected();
        [Event::Admitted, Event::WouldRefuse].iter().chain(events).for_each(|&event| _ = self.counter(event));
        matches!(levels, [Level::Waiting, ..]).then(|| self.waits());
        self.gauges.register();
        self
    }

    fn counter(&self, event: Event) -> &Counter {
        self.counters[event.index()].get_or_init(|| self.labels.counter(event))
    }

    fn waits(&self) -> &Histogram {
        self.waits.get_or_init(|| self.labels.waits())
    }
}
