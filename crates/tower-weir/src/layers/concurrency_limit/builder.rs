//! The concurrency limit's settings.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::adaptive::{Adaptive, Algorithm, Tuning};
use super::fleet::{Fleet, FleetSettings};
use super::layer::{ConcurrencyLimitLayer, NOT_WITH_A_STORE, State, no_key};
use super::plans::Plans;
use super::pool::{Limit, Pool, Settings};
use crate::admission::{CommonSettings, Urgency, common_settings, key_settings, urgency_settings};
use crate::base::atomic::Shared;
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
    "Identifies each caller by a key, which [`limit_per_key`](Self::limit_per_key) needs. Keys then take turns in the \
     queue, and a full queue drops a request of the key that has the most waiting.",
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

    /// Sets the most requests that may run at once. A limit of 0 refuses every request.
    pub fn limit(mut self, requests: usize) -> Self {
        self.limit = Some(requests);
        self
    }

    /// Makes the limit adjust itself to the backend's capacity. Use this instead of a fixed [`limit`](Self::limit).
    pub fn adaptive(mut self, adaptive: Adaptive<impl Algorithm>) -> Self {
        self.adaptive = Some(adaptive.tuning());
        self
    }

    /// Sets the most requests that one key may have running or waiting, like nginx's `limit_conn`.
    ///
    /// Further requests from that key get a 429. This setting needs a key.
    pub fn limit_per_key(mut self, requests: usize) -> Self {
        self.limit_per_key = Some(requests);
        self
    }

    /// Adds a named plan with its own per-key limit, which replaces [`limit_per_key`](Self::limit_per_key) for requests
    /// on that plan.
    ///
    /// You can add up to 64 plans. A key has one count of requests in progress, even if they are on different plans.
    pub fn plan(mut self, name: impl Into<String>, limit_per_key: usize) -> Self {
        self.plans.limits.push((name.into(), Shared::new(limit_per_key)));
        self
    }

    /// Sets a closure that returns the name of each request's [`plan`](Self::plan). The name may borrow from the
    /// request.
    ///
    /// For the name `default` or an unknown name, `limit_per_key` applies. The first unknown name is logged, cut to 64
    /// characters.
    pub fn plan_fn(mut self, plan: impl for<'a> Fn(&'a P::Head<'_>) -> &'a str + Send + Sync + 'static) -> Self {
        self.plans.choose = Some(Box::new(plan));
        self
    }

    /// Keeps the slots in a store, so that all processes with a limit of this [`name`](Self::name) share them.
    ///
    /// The total limit and the per-key limits then apply to the whole fleet, and each request waits one round trip for
    /// its slot. The store does not have to be reachable at `build`.
    ///
    /// `build` fails if the store does not support [leases](Store::leases). It also fails if this layer has a
    /// [`queue`](Self::queue) or an [`adaptive`](Self::adaptive) limit. Put those on a second concurrency limit,
    /// mounted inside this one.
    pub fn store(mut self, store: impl Store) -> Self {
        self.fleet.store = Some(Box::new(store));
        self
    }

    /// Sets how long a call to the store may take before it counts as failed. The default is 250 ms, and it must be
    /// shorter than [`lease_time`](Self::lease_time).
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.fleet.timeout = timeout;
        self
    }

    /// Sets what happens to requests while the store is failing. By default each process enforces the limit on its own.
    pub fn when_store_down(mut self, choice: WhenStoreDown) -> Self {
        self.fleet.when_down = choice;
        self
    }

    /// Sets how long the store keeps the slots of a process that has died. The default is 9 s, and the minimum is 1 s.
    ///
    /// A live process renews its slots three times per lease time, for as long as their requests run.
    pub fn lease_time(mut self, time: Duration) -> Self {
        self.fleet.lease_time = time;
        self
    }

    /// Sets the most keys that may have requests in progress at once. The default is 1,000,000. Requests with further
    /// keys are refused with a 503.
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.max_keys = keys;
        self
    }

    /// Lets up to `capacity` requests wait for a slot, each for up to `max_wait`. By default there is no queue.
    ///
    /// Higher priorities are served first. When the queue is full, a new request displaces a waiting one of lower
    /// priority.
    pub fn queue(mut self, capacity: usize, max_wait: Duration) -> Self {
        self.bounds = Bounds { capacity, max_wait: max_wait.into(), ..self.bounds };
        self
    }

    /// Sets the order in which waiting requests of the same priority are served. The default is
    /// [`QueueOrder::Adaptive`].
    pub fn order(mut self, order: QueueOrder) -> Self {
        self.bounds.order = order;
        self
    }

    /// Sets the date and time that the layer assumes at `build`, to make a test repeatable.
    ///
    /// This matters for an [`adaptive`](Self::adaptive) limit, which schedules its latency probes by the wall clock. By
    /// default the layer reads the system clock at `build`. In both cases it follows a monotonic clock from then on,
    /// even across a `rebuild`.
    pub fn starting_at(mut self, time: SystemTime) -> Self {
        self.wall_clock = Some(time);
        self
    }

    /// Builds the layer, or returns an error if a setting is invalid. All clones of the layer share its state.
    pub fn build(self) -> Result<ConcurrencyLimitLayer<P>, ConfigError> {
        self.make(None)
    }

    /// Builds a layer that takes over the state and counters of `previous`, so that you can change settings under load.
    ///
    /// Requests through the old and the new layer use the same slots. If a setting is invalid, this returns an error
    /// and `previous` is unchanged.
    ///
    /// - Requests in progress keep their slots, and still count against the key that they arrived with, if any.
    /// - Waiting requests keep their places, even if you remove the queue. If the new layer is in shadow mode or off,
    ///   they are admitted at once.
    /// - A limit that stays adaptive keeps what it has learned, within the new `min` and `max`.
    /// - A request keeps its lease in the store that granted it, under the name that the limit had then. A request that
    ///   started without a store counts only in this process.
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
    /// Keeps each slot until the response body ends or is dropped, for at most `max` after the response's head.
    ///
    /// A body that takes longer continues without a slot. This costs one allocation per response.
    pub fn hold_through_body(mut self, max: Duration) -> Self {
        self.hold_for = Some(max);
        self
    }

    /// Lets a handler keep the request's slot while a WebSocket or other upgraded connection is open. See
    /// [`UpgradeSlot`](super::UpgradeSlot).
    ///
    /// This applies to requests with an `Upgrade` header, and to CONNECT requests.
    pub fn hold_through_upgrade(mut self) -> Self {
        self.holds_through_upgrade = true;
        self
    }
}
