//! The concurrency limit's settings.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::adaptive::{Adaptive, Algorithm, Tuning};
use super::fleet::{Fleet, FleetSettings};
use super::layer::{ConcurrencyLimitLayer, NOT_WITH_A_STORE, State, no_key};
use super::plans::Plans;
use super::pool::{Limit, Pool, Settings};
use crate::admission::{CommonSettings, Urgency, common_settings, key_settings, urgency_settings};
use crate::base::clock::{Clock, Nanos};
use crate::base::config::ConfigError;
use crate::keyed::DEFAULT_MAX_KEYS;
use crate::pressure::Pressure;
use crate::queue::{Bounds, QueueOrder};
use crate::request::key::Keying;
use crate::request::protocol::{HttpServer, Protocol};
use crate::store::{Store, WhenStoreDown};

const KIND: &str = "concurrency limit";

/// Builds a [`ConcurrencyLimitLayer`]. It needs a [`limit`](Self::limit), an [`adaptive`](Self::adaptive) one, or a
/// [`limit_per_key`](Self::limit_per_key).
#[must_use]
pub struct ConcurrencyLimitBuilder<P: Protocol = HttpServer> {
    common: CommonSettings,
    keying: Keying<P>,
    urgency: Urgency<P>,
    limit: Option<usize>,
    adaptive: Option<Tuning>,
    limit_per_key: Option<usize>,
    max_keys: usize,
    bounds: Bounds,
    hold_for: Option<Duration>,
    holds_through_upgrade: bool,
    plans: Plans<P>,
    fleet: FleetSettings,
    wall_clock: Option<SystemTime>,
}

common_settings!(ConcurrencyLimitBuilder, ConcurrencyLimitLayer, Plain);
key_settings!(
    ConcurrencyLimitBuilder,
    "Makes keys take turns in the queue, where the longest line is the first to lose a place, and allows a \
     [`limit_per_key`](Self::limit_per_key).",
    when_missing
);
urgency_settings!(ConcurrencyLimitBuilder);

impl<P: Protocol<Built = P>> ConcurrencyLimitBuilder<P> {
    fn new() -> Self {
        Self {
            common: CommonSettings::new(KIND),
            keying: Keying::new(),
            urgency: Urgency::new(),
            limit: None,
            adaptive: None,
            limit_per_key: None,
            max_keys: DEFAULT_MAX_KEYS,
            bounds: Bounds { capacity: 0, max_wait: Nanos::ZERO, order: QueueOrder::Adaptive },
            hold_for: None,
            holds_through_upgrade: false,
            plans: Plans::new(),
            fleet: FleetSettings::default(),
            wall_clock: None,
        }
    }

    /// The most requests that may run at once. 0 refuses everything.
    pub fn limit(mut self, requests: usize) -> Self {
        self.limit = Some(requests);
        self
    }

    /// Lets the limit find the backend's capacity by itself, in place of a fixed [`limit`](Self::limit).
    pub fn adaptive(mut self, adaptive: Adaptive<impl Algorithm>) -> Self {
        self.adaptive = Some(adaptive.tuning());
        self
    }

    /// The most requests that one key may have running or waiting, as nginx's `limit_conn`. More get a 429.
    pub fn limit_per_key(mut self, requests: usize) -> Self {
        self.limit_per_key = Some(requests);
        self
    }

    /// Adds a plan, on which a key has this limit in place of [`limit_per_key`](Self::limit_per_key). At most 64.
    ///
    /// A key has one count, whatever plans its requests are on.
    pub fn plan(mut self, name: impl Into<String>, limit_per_key: usize) -> Self {
        self.plans.limits.push((name.into(), limit_per_key));
        self
    }

    /// Names the [`plan`](Self::plan) of each request. The name may be borrowed from the request.
    ///
    /// The name `default` gets `limit_per_key`. So does an unknown one, and the first is logged, cut to 64 characters.
    pub fn plan_fn(mut self, plan: impl for<'a> Fn(&'a P::Head<'_>) -> &'a str + Send + Sync + 'static) -> Self {
        self.plans.choose = Some(Box::new(plan));
        self
    }

    /// Shares the slots with every concurrency limit of this [`name`](Self::name) in the store, so that the total and
    /// each key's limit hold for the whole fleet. A request then waits one round trip for its slot.
    ///
    /// `build` does not need the store to be up. It refuses a store that keeps no [leases](Store::leases), and a
    /// [`queue`](Self::queue) or an [`adaptive`](Self::adaptive) limit: give those to a second layer inside this one.
    pub fn store(mut self, store: impl Store) -> Self {
        self.fleet.store = Some(Box::new(store));
        self
    }

    /// How long a call to the store may take before it counts as failed. The default is 250 ms.
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.fleet.timeout = timeout;
        self
    }

    /// What a request meets when the store fails. By default this process limits it on its own.
    pub fn when_store_down(mut self, choice: WhenStoreDown) -> Self {
        self.fleet.when_down = choice;
        self
    }

    /// How long the store keeps the slots of a process that has died. The default is 9 s, and the least is 1 s.
    ///
    /// A live process renews its slots three times in this time, for as long as their requests run.
    pub fn lease_time(mut self, time: Duration) -> Self {
        self.fleet.lease_time = time;
        self
    }

    /// The most keys that may have requests in progress. The default is 1,000,000. More are refused with a 503.
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.max_keys = keys;
        self
    }

    /// Lets up to `capacity` requests wait up to `max_wait` for a slot. By default none wait.
    ///
    /// Higher priorities go first, and a full queue drops its lowest priority for a higher one.
    pub fn queue(mut self, capacity: usize, max_wait: Duration) -> Self {
        self.bounds = Bounds { capacity, max_wait: max_wait.into(), ..self.bounds };
        self
    }

    /// Who goes first within a priority. The default is [`QueueOrder::Adaptive`].
    pub fn order(mut self, order: QueueOrder) -> Self {
        self.bounds.order = order;
        self
    }

    /// Says what the date and time are at `build`, so that a test of an [`adaptive`](Self::adaptive) limit repeats
    /// exactly. That limit times its probes by the wall clock.
    ///
    /// Either way the layer reads the date once, and follows a monotonic clock from there, also through a `rebuild`.
    pub fn starting_at(mut self, time: SystemTime) -> Self {
        self.wall_clock = Some(time);
        self
    }

    /// Checks the settings and makes the layer, with the state that all its clones share.
    pub fn build(self) -> Result<ConcurrencyLimitLayer<P>, ConfigError> {
        self.make(None)
    }

    /// As [`build`](Self::build), but the layer goes on from the state and counts of `previous`. Requests through
    /// either draw on one budget, so this can replace a layer under load. An error changes nothing.
    ///
    /// - Requests in progress keep their slots, and count against the key that they came with, if any.
    /// - Waiters keep their places, even if the queue is removed. A new layer in shadow or off lets them go.
    /// - A limit that was adaptive and still is goes on from what it has learned, within the new `min` and `max`.
    /// - A request keeps its lease in the store, and under the name, that granted it. One that started without a store
    ///   counts only in this process.
    pub fn rebuild(
        self,
        previous: &ConcurrencyLimitLayer<impl Protocol<Built = P>>,
    ) -> Result<ConcurrencyLimitLayer<P>, ConfigError> {
        self.make(Some(&previous.state))
    }

    fn make(self, previous: Option<&State<P>>) -> Result<ConcurrencyLimitLayer<P>, ConfigError> {
        let (subject, is_keyed) = (self.common.subject(), self.keying.is_keyed());
        self.keying.check(subject)?;
        subject.not_zero("hold_through_body", self.hold_for)?;
        if self.limit_per_key.is_some() && !is_keyed {
            return Err(no_key(subject));
        }
        self.plans.check(subject, self.limit_per_key)?;
        let leases = self.fleet.check(subject)?;
        for (setting, is_given) in [("adaptive", self.adaptive.is_some()), ("queue", self.bounds.capacity > 0)] {
            if is_given && leases.is_some() {
                return Err(subject.error(setting, NOT_WITH_A_STORE));
            }
        }
        let limit = match (self.limit, self.adaptive, self.limit_per_key) {
            (Some(_), Some(_), _) => return Err(subject.error("limit", "is given beside adaptive; keep one of them")),
            (Some(limit), None, _) => Limit::Fixed(limit),
            (None, Some(adaptive), _) => Limit::Adaptive(adaptive.check(subject)?),
            (None, None, Some(_)) if self.bounds.capacity == 0 => Limit::Fixed(usize::MAX),
            (None, None, Some(_)) => {
                return Err(subject.error("queue", "is never used by limit_per_key alone; add a limit"));
            }
            (None, None, None) => {
                return Err(subject.error("limit", "is missing; give the most that may run at once, or adaptive"));
            }
        };
        let settings = Settings {
            limit,
            bounds: self.bounds,
            limit_per_key: self.limit_per_key,
            max_keys: is_keyed.then_some(self.max_keys),
            hold_for: self.hold_for.map(Nanos::from),
        };
        let common = self.common.build_after(previous.map(|previous| &previous.common))?;
        let (pool, pressure) = match previous {
            Some(State { pool, pressure, .. }) => {
                pool.configure(settings);
                (pool.clone(), pressure.clone())
            }
            None => {
                let clock = self.wall_clock.map_or_else(Clock::wall, Clock::starting_at);
                let pool = Arc::new(Pool::new(settings, clock, common.gauges().clone()));
                (pool.clone(), Pressure::new(move || pool.reading()))
            }
        };
        pool.per_key.table.set_layer(common.name);
        if leases.is_some() && common.name.as_str() == KIND.replace(' ', "_") {
            tracing::warn!(target: "tower_weir::concurrency_limit", "a concurrency limit has a store but no name, so it shares slots with every other such limit");
        }
        let previous = previous.and_then(|previous| previous.fleet.as_ref());
        let fleet = leases.map(|store| Fleet::new(store, &self.fleet, &common, &pool.clock, previous));
        Ok(ConcurrencyLimitLayer::new(State {
            common,
            pool,
            keying: self.keying,
            urgency: self.urgency,
            pressure,
            plans: self.plans,
            only_counts: !is_keyed && fleet.is_none(),
            fleet,
            holds_through_upgrade: self.holds_through_upgrade,
            logged_misuse: Default::default(),
        }))
    }
}

impl ConcurrencyLimitBuilder {
    /// Keeps the slot until the response's body ends or is dropped, but for no longer than `max` after its head.
    /// A body that outlasts `max` goes on without a slot. Putting the slot in the body takes one allocation.
    pub fn hold_through_body(mut self, max: Duration) -> Self {
        self.hold_for = Some(max);
        self
    }

    /// Lets a handler take the request's slot along into a WebSocket or other upgraded connection, as an
    /// [`UpgradeSlot`](super::UpgradeSlot). This applies to a request with an `Upgrade` header, and to a CONNECT.
    pub fn hold_through_upgrade(mut self) -> Self {
        self.holds_through_upgrade = true;
        self
    }
}
