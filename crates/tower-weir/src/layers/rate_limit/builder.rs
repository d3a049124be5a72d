//! The rate limit's settings that concern requests and replies.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::applicant::Options;
use super::carry::Carrier;
use super::engine::Engine;
use super::headers::LegacyReset;
use super::layer::{RateLimitLayer, Rules, State};
use super::limiter::RateLimiter;
use super::limiter_builder::limiter_settings;
use super::permit::Billing;
use super::settings::{KIND, LimiterSettings};
use super::waiting::Waiters;
use crate::admission::{CommonSettings, common_settings, key_settings};
use crate::base::clock::Nanos;
use crate::base::config::ConfigError;
use crate::pressure::{Pressure, Reading, Signal};
use crate::rate::plan::MAX_QUOTAS;
use crate::request::key::Keying;
use crate::request::protocol::{HttpServer, Protocol};
use crate::request::quota::Quota;

/// Builds a [`RateLimitLayer`]. It needs at least one [`quota`](Self::quota).
#[must_use]
pub struct RateLimitBuilder<P: Protocol = HttpServer> {
    common: CommonSettings,
    limiter: LimiterSettings,
    keying: Keying<P>,
    rules: Rules<P>,
    billing: Billing<P>,
    options: Options,
    is_metered: bool,
}

common_settings!(RateLimitBuilder, RateLimitLayer, Plain);
key_settings!(RateLimitBuilder, "Gives each key a budget of its own, in place of one for all.", when_missing);

impl<P: Protocol<Built = P>> RateLimitBuilder<P> {
    fn new() -> Self {
        Self {
            common: CommonSettings::new(KIND),
            limiter: LimiterSettings::default(),
            keying: Keying::new(),
            rules: Rules { deny: Vec::new(), skip: Vec::new(), plan: None, carrier: None, cost: None },
            billing: Billing { final_cost: None, refunds_inner_refusals: false },
            options: Options {
                max_wait: Nanos::ZERO,
                max_waiting: 10_000,
                headers_on_admitted: false,
                legacy_headers: None,
            },
            is_metered: false,
        }
    }

    limiter_settings!();

    /// Names the [`plan`](Self::plan) of each request. The name may be borrowed from the request.
    ///
    /// An unknown name gets the default plan. The first is logged, cut to 64 characters.
    pub fn plan_fn(mut self, plan: impl for<'a> Fn(&'a P::Head<'_>) -> &'a str + Send + Sync + 'static) -> Self {
        self.rules.plan = Some(Box::new(plan));
        self
    }

    /// Takes each caller's own quotas from its request, in place of its plan's. `None` leaves it to its plan, and an
    /// empty list is unlimited. A key is held to what its latest request brought, and a change keeps what it has spent.
    ///
    /// An override comes before these quotas. If they are wrong, over 8, or of a kind that the store cannot keep, the
    /// plan applies, and the first such case is logged. Each such key counts towards [`max_keys`](Self::max_keys), also
    /// with a store.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower_weir::{Quota, RateLimitLayer, key};
    /// #[derive(Clone)]
    /// struct Customer { id: u64, quotas: Vec<Quota> }
    ///
    /// let limit = RateLimitLayer::builder()
    ///     .key(key::extension(|customer: &Customer| customer.id))
    ///     .quota(Quota::token_bucket(60, Duration::from_secs(3600)))
    ///     .quotas_fn(|head| Some(head.extensions().get::<Customer>()?.quotas.clone()))
    ///     .build()?;
    /// # Ok::<(), tower_weir::ConfigError>(())
    /// ```
    pub fn quotas_fn<Q: IntoIterator<Item = Quota>>(
        mut self,
        quotas: impl Fn(&P::Head<'_>) -> Option<Q> + Send + Sync + 'static,
    ) -> Self {
        self.rules.carrier = Some(Carrier {
            quotas: Box::new(move |head| Some(quotas(head)?.into_iter().take(MAX_QUOTAS + 1).collect())),
            logged_problem: Default::default(),
        });
        self
    }

    /// Lets these requests pass uncounted, without needing a key: health checks, say, or browser preflights.
    pub fn skip_if(mut self, skips: impl Fn(&P::Head<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.rules.skip.push(Box::new(skips));
        self
    }

    /// Refuses these requests with a 403. This comes before every other rule.
    pub fn deny_if(mut self, denies: impl Fn(&P::Head<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.rules.deny.push(Box::new(denies));
        self
    }

    /// What each request costs. The default is 1. One that costs more than a quota can ever hold gets a 400.
    pub fn cost(mut self, cost: impl Fn(&P::Head<'_>) -> u64 + Send + Sync + 'static) -> Self {
        self.rules.cost = Some(Box::new(cost));
        self
    }

    /// Corrects the cost once the reply is known. The closure gets the reply and what was charged, and gives what the
    /// request should have cost. The difference is refunded, or charged even if it does not fit.
    ///
    /// A request that is cancelled, or refused further in, keeps its first cost. Charging first means that parallel
    /// attempts cannot slip past the limit.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower_weir::{Quota, RateLimitLayer, key};
    /// let failed_logins = RateLimitLayer::builder()
    ///     .key(key::address())
    ///     .quota(Quota::exact(5, Duration::from_secs(900)))
    ///     .final_cost(|reply, cost| if reply.status() == Some(http::StatusCode::UNAUTHORIZED) { cost } else { 0 })
    ///     .build()?;
    /// # Ok::<(), tower_weir::ConfigError>(())
    /// ```
    pub fn final_cost(mut self, cost: impl Fn(&P::Reply<'_>, u64) -> u64 + Send + Sync + 'static) -> Self {
        self.billing.final_cost = Some(Box::new(cost));
        self
    }

    /// Gives the quota back when a layer further in refuses the request.
    ///
    /// This is off by default, because it lets a client retry without limit for as long as the service is overloaded.
    pub fn refund_inner_refusals(mut self) -> Self {
        self.billing.refunds_inner_refusals = true;
        self
    }

    /// Holds back a request that will fit within this time, and before its deadline. One that will not is refused at
    /// once. By default nothing waits.
    ///
    /// Waiters go in order of arrival. For priorities, use [`LeakyQueueLayer`](crate::LeakyQueueLayer).
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.options.max_wait = wait.into();
        self.limiter.max_wait = wait.into();
        self
    }

    /// The most requests that may wait at once, over all keys. The default is 10,000.
    pub fn max_waiting(mut self, requests: usize) -> Self {
        self.options.max_waiting = requests;
        self
    }

    /// Checks the settings and makes the layer, with the state that all its clones share.
    pub fn build(self) -> Result<RateLimitLayer<P>, ConfigError> {
        self.make(None)
    }

    /// As [`build`](Self::build), but the layer goes on from the state and counts of `previous`. Requests through
    /// either draw on one budget, so this can replace a layer under load. An error changes nothing.
    ///
    /// - What each key has spent carries over as in [`RateLimitLayer::set_quotas`]. Plans are matched by name, and
    ///   one that is unchanged visits no key.
    /// - This builder's overrides replace the previous builder's. One that was set through the
    ///   [`limiter`](RateLimitLayer::limiter) stays, until a builder says something new of that key.
    /// - A key that was not in use before has a fresh budget. So has every key in a store that is new to it, or under
    ///   another [`name`](Self::name) there, and in memory once the store is taken away.
    /// - Waiters keep their times, unless the new layer is in shadow or off, which lets them go.
    pub fn rebuild(
        self,
        previous: &RateLimitLayer<impl Protocol<Built = P>>,
    ) -> Result<RateLimitLayer<P>, ConfigError> {
        self.make(Some(&previous.state))
    }

    fn make(mut self, previous: Option<&State<P>>) -> Result<RateLimitLayer<P>, ConfigError> {
        let (subject, is_keyed) = (self.common.subject(), self.keying.is_keyed());
        self.keying.check(subject)?;
        if !is_keyed && !self.limiter.overrides.is_empty() {
            return Err(subject.error("key", "is missing, so allow, deny and quotas_for match nothing; give a key"));
        }
        if !is_keyed && self.rules.carrier.is_some() {
            return Err(subject.error("key", "is missing, so quotas_fn has no caller to give quotas to; give a key"));
        }
        if self.rules.plan.is_none() && !self.limiter.plans.is_empty() {
            return Err(subject.error("plan_fn", "is missing, so no request reaches a plan; give one"));
        }
        let layout = self.limiter.layout(subject, is_keyed.then_some(&self.keying.shape))?;
        let common = self.common.build_after(previous.map(|previous| &previous.common))?;
        let engine = previous.map(|previous| &*previous.limiter.engine);
        let limiter = RateLimiter::new(self.limiter.start(common.name, &common.counters.meter, layout, engine));
        if self.rules.carrier.is_none() && previous.is_some_and(|previous| previous.rules.carrier.is_some()) {
            limiter.engine.memory.stop_all_carrying(limiter.engine.clock.now());
        }
        // A pressure keeps the clock that it was made with.
        let has_same_clock = |its: &&State<P>| its.limiter.engine.clock.is_on_cpu() == limiter.engine.clock.is_on_cpu();
        let new_room = || Arc::new(Waiters::new(common.gauges().clone()));
        let waiting = previous.map_or_else(new_room, |previous| previous.waiting.clone());
        if self.is_metered {
            self.rules.cost.get_or_insert_with(|| Box::new(|_| 0));
        }
        let bills = self.is_metered || self.billing.final_cost.is_some() || self.billing.refunds_inner_refusals;
        let needs_permit = bills || self.options.headers_on_admitted || self.options.max_wait > Nanos::ZERO;
        let reads_request = self.keying.is_keyed() || !self.rules.is_empty();
        let layer = RateLimitLayer::new(State {
            common,
            only_books: !(bills || self.options.headers_on_admitted || self.rules.carrier.is_some())
                && limiter.engine.remote.is_none(),
            only_counts: !needs_permit && !reads_request && limiter.engine.remote.is_none(),
            pressure: previous
                .filter(has_same_clock)
                .map_or_else(|| pressure_of(&limiter.engine), |its| its.pressure.clone()),
            limiter,
            keying: self.keying,
            rules: self.rules,
            billing: bills.then_some(self.billing),
            options: self.options,
            waiting,
            logged_unknown_plan: Default::default(),
            issuer: OnceLock::new(),
        });
        if self.is_metered {
            layer.state.issuer.get_or_init(|| Arc::<State<P>>::downgrade(&layer.state));
        }
        Ok(layer)
    }
}

impl RateLimitBuilder {
    /// Gives each request a [`Meter`](super::Meter), with which its handler or its body reports the true cost. The
    /// request is settled when its response body ends.
    ///
    /// [`cost`](Self::cost) is then an estimate, and its default is 0: the layer refuses only a key that has overspent,
    /// and the handler [reserves](super::Meter::reserve) what it needs. [`final_cost`](Self::final_cost) and
    /// [`refund_inner_refusals`](Self::refund_inner_refusals) apply to requests that report nothing.
    pub fn metered(mut self) -> Self {
        self.is_metered = true;
        self
    }

    /// Sends `RateLimit` and `RateLimit-Policy` on admitted replies too. Rate refusals always carry them.
    pub fn headers_on_admitted(mut self) -> Self {
        self.options.headers_on_admitted = true;
        self
    }

    /// Adds `X-RateLimit-Limit`, `-Remaining` and `-Reset` wherever the `RateLimit` header goes. They describe the
    /// quota that has the least left.
    pub fn legacy_headers(mut self, reset: LegacyReset) -> Self {
        self.options.legacy_headers = Some(reset);
        self
    }
}

fn pressure_of(engine: &Engine) -> Pressure {
    let (memory, clock) = (engine.memory.clone(), engine.clock.clone());
    Pressure::new(move || match memory.table.is_keyed() {
        true => Reading::steady(memory.table.fill()),
        false => {
            let now = clock.now();
            Reading { level: memory.spent_share(now), signal: Signal::Occupancy }
        }
    })
}
