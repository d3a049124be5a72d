//! The leaky queue's settings.

use std::sync::Arc;
use std::time::Duration;

use super::layer::{LeakyQueueLayer, State};
use super::shaper::{Pace, Rate, Shaper};
use crate::admission::{CommonSettings, Urgency, common_settings, key_settings, urgency_settings};
use crate::base::clock::Nanos;
use crate::base::config::ConfigError;
use crate::keyed::DEFAULT_MAX_KEYS;
use crate::pressure::Pressure;
use crate::queue::{Bounds, QueueOrder};
use crate::request::key::Keying;
use crate::request::protocol::{HttpServer, Protocol};

/// Builds a [`LeakyQueueLayer`]. It needs a [`rate`](Self::rate).
#[must_use]
pub struct LeakyQueueBuilder<P: Protocol = HttpServer> {
    common: CommonSettings,
    keying: Keying<P>,
    urgency: Urgency<P>,
    rate: Option<(u64, Duration)>,
    without_delay: u64,
    bounds: Bounds,
    max_keys: usize,
    max_waiting: usize,
}

common_settings!(LeakyQueueBuilder, LeakyQueueLayer, Plain);
key_settings!(LeakyQueueBuilder, "Gives each key its own rate and its own queue.", when_missing);
urgency_settings!(LeakyQueueBuilder);

impl<P: Protocol<Built = P>> LeakyQueueBuilder<P> {
    fn new() -> Self {
        Self {
            common: CommonSettings::new("leaky queue"),
            keying: Keying::new(),
            urgency: Urgency::new(),
            rate: None,
            without_delay: 1,
            bounds: Bounds { capacity: 1000, max_wait: Nanos::from_secs(30), order: QueueOrder::Arrival },
            max_keys: DEFAULT_MAX_KEYS,
            max_waiting: 100_000,
        }
    }

    /// Releases `count` requests in each `period`, evenly spaced. A count of 0 refuses every request.
    pub fn rate(mut self, count: u64, period: Duration) -> Self {
        self.rate = Some((count, period));
        self
    }

    /// Sets how many requests an idle queue lets through at once before it starts to delay them. The default and the
    /// minimum are 1.
    pub fn without_delay(mut self, requests: u64) -> Self {
        self.without_delay = requests;
        self
    }

    /// Sets how many requests may wait. The default is 1,000.
    ///
    /// When the queue is full, a new request displaces a waiting one of lower priority, or else is refused with a 503.
    pub fn capacity(mut self, requests: usize) -> Self {
        self.bounds.capacity = requests;
        self
    }

    /// Sets the longest that a request may wait. The default is 30 s.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.bounds.max_wait = wait.into();
        self
    }

    /// Sets the order in which waiting requests of the same priority are served. The default is
    /// [`QueueOrder::Arrival`].
    pub fn order(mut self, order: QueueOrder) -> Self {
        self.bounds.order = order;
        self
    }

    /// Sets the most keys to track at once. The default is 1,000,000. Requests with further keys are refused
    /// with a 503.
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.max_keys = keys;
        self
    }

    /// Sets the most requests that may wait over all keys together. The default is 100,000. It applies only with a key.
    pub fn max_waiting(mut self, requests: usize) -> Self {
        self.max_waiting = requests;
        self
    }

    /// Builds the layer, or returns an error if a setting is invalid. All clones of the layer share its state.
    pub fn build(self) -> Result<LeakyQueueLayer<P>, ConfigError> {
        self.make(None)
    }

    /// Builds a layer that takes over the state and counters of `previous`, so that you can change settings under load.
    ///
    /// Requests through the old and the new layer share one rate. If a setting is invalid, this returns an error and
    /// `previous` is unchanged.
    ///
    /// - Requests that were already released still count against the rate.
    /// - Waiting requests keep their places, and are released at the new rate. If the new layer is in shadow mode or
    ///   off, they are admitted at once.
    /// - If you change the key source, waiting requests stay in the queue that they joined, and each new key gets a new
    ///   queue.
    pub fn rebuild(
        self,
        previous: &LeakyQueueLayer<impl Protocol<Built = P>>,
    ) -> Result<LeakyQueueLayer<P>, ConfigError> {
        self.make(Some(&previous.state))
    }

    fn make(self, previous: Option<&State<P>>) -> Result<LeakyQueueLayer<P>, ConfigError> {
        let subject = self.common.subject();
        self.keying.check(subject)?;
        let (count, period) =
            self.rate.ok_or_else(|| subject.error("rate", "is missing; give a count and a period"))?;
        let rate = Rate { count, period, without_delay: self.without_delay };
        let pace = Pace { rate, bucket: rate.bucket(subject)?, bounds: self.bounds };
        let max_keys = self.keying.is_keyed().then_some(self.max_keys);
        let common = self.common.build_after(previous.map(|previous| &previous.common))?;
        let (shaper, pressure) = match previous {
            Some(State { shaper, pressure, .. }) => {
                shaper.configure(pace, max_keys, self.max_waiting);
                (shaper.clone(), pressure.clone())
            }
            None => {
                let shaper = Arc::new(Shaper::new(pace, max_keys, self.max_waiting));
                (shaper.clone(), Pressure::new(move || shaper.reading()))
            }
        };
        shaper.table.set_layer(common.name);
        Ok(LeakyQueueLayer::new(State { common, shaper, keying: self.keying, urgency: self.urgency, pressure }))
    }
}
