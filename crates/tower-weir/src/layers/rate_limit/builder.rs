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
key_settings!(RateLimitBuilder, "Gives each key its own budget. By default all requests share one.", when_missing);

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

    /// Sets a closure that returns the name of each request's [`plan`](Self::plan). The name may borrow from the
    /// request.
    ///
    /// A request with an unknown plan name gets the default plan. The first unknown name is logged, cut to 64
    /// characters.
    pub fn plan_fn(mut self, plan: impl for<'a> Fn(&'a P::Head<'_>) -> &'a str + Send + Sync + 'static) -> Self {
        self.rules.plan = Some(Box::new(plan));
        self
    }

    /// Sets a closure that reads a caller's own quotas from the request. They replace the quotas of the caller's plan.
    ///
    /// Return `None` to use the plan, or an empty list for no limit. The quotas from a key's latest request apply, and
    /// the key's usage carries over when they change. An override for the key takes precedence over them.
    ///
    /// The plan applies instead if the quotas are invalid, if there are more than 8, or if the store does not support
    /// them. The first such case is logged. Each key with its own quotas counts towards [`max_keys`](Self::max_keys),
    /// even with a store.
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

    /// Lets a request pass uncounted if `skips` returns true, even if it has no key. Use it for health checks or
    /// browser preflights.
    pub fn skip_if(mut self, skips: impl Fn(&P::Head<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.rules.skip.push(Box::new(skips));
        self
    }

    /// Refuses a request with a 403 if `denies` returns true. This is checked before every other rule.
    pub fn deny_if(mut self, denies: impl Fn(&P::Head<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.rules.deny.push(Box::new(denies));
        self
    }

    /// Sets a closure that returns how much quota each request uses. The default is 1.
    ///
    /// A request that costs more than a quota could ever allow is refused with a 400.
    pub fn cost(mut self, cost: impl Fn(&P::Head<'_>) -> u64 + Send + Sync + 'static) -> Self {
        self.rules.cost = Some(Box::new(cost));
        self
    }

    /// Sets a closure that corrects a request's cost once the response is known.
    ///
    /// The closure receives the response and the amount already charged, and returns the true cost. The difference is
    /// refunded, or is charged even if that overdraws the quota. The first cost is still charged up front, so that
    /// parallel attempts cannot slip past the limit. A request that is cancelled, or is refused by a layer further in,
    /// keeps its first cost.
    ///
    /// This limit counts only failed logins:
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

    /// Refunds a request's cost when a layer further in refuses it.
    ///
    /// This is off by default, because it lets a client retry without limit for as long as the service is overloaded.
    pub fn refund_inner_refusals(mut self) -> Self {
        self.billing.refunds_inner_refusals = true;
        self
    }

    /// Lets a request that is over the limit wait up to this long for quota. By default no request waits.
    ///
    /// A request is refused at once if it would have to wait longer, or past its deadline. Requests wait in order of
    /// arrival. To serve them by priority, use a [`LeakyQueueLayer`](crate::LeakyQueueLayer).
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.options.max_wait = wait.into();
        self.limiter.max_wait = wait.into();
        self
    }

    /// Sets the most requests that may wait at once, over all keys. The default is 10,000.
    pub fn max_waiting(mut self, requests: usize) -> Self {
        self.options.max_waiting = requests;
        self
    }

    /// Builds the layer, or returns an error if a setting is invalid. All clones of the layer share its state.
    pub fn build(self) -> Result<RateLimitLayer<P>, ConfigError> {
        self.make(None)
    }

    /// Builds a layer that takes over the state and counters of `previous`, so that you can change settings under load.
    ///
    /// Requests through the old and the new layer use the same budgets. If a setting is invalid, this returns an error
    /// and `previous` is unchanged.
    ///
    /// - Each key's usage carries over as in [`RateLimitLayer::set_quotas`]. Plans are matched by name. The keys of a
    ///   plan that has not changed do not have to be converted.
    /// - This builder's overrides replace those of the previous builder. An override that was set at run time through
    ///   the [`limiter`](RateLimitLayer::limiter) stays, until a builder adds or changes an override for that key.
    /// - A key that was not in use before starts with a full budget. So does every key if you move to a new store,
    ///   change the limit's [`name`](Self::name) in the store, or remove the store.
    /// - Waiting requests keep their scheduled times. If the new layer is in shadow mode or off, they are admitted at
    ///   once.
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
    /// Gives each request a [`Meter`](super::Meter), through which the handler or the response body reports the true
    /// cost.
    ///
    /// The cost is settled when the response body ends. [`cost`](Self::cost) becomes an estimate, and its default
    /// becomes 0. With that default the layer refuses only a key that is already overdrawn, and the handler
    /// [reserves](super::Meter::reserve) what it needs.
    ///
    /// [`final_cost`](Self::final_cost) and [`refund_inner_refusals`](Self::refund_inner_refusals) apply only to
    /// requests that report no cost.
    pub fn metered(mut self) -> Self {
        self.is_metered = true;
        self
    }

    /// Adds the `RateLimit` and `RateLimit-Policy` headers to the responses of admitted requests. By default only
    /// refusals for exceeding a quota have them.
    pub fn headers_on_admitted(mut self) -> Self {
        self.options.headers_on_admitted = true;
        self
    }

    /// Adds `X-RateLimit-Limit`, `X-RateLimit-Remaining` and `X-RateLimit-Reset` to every response that gets a
    /// `RateLimit` header.
    ///
    /// If there are several quotas, these headers describe the one with the least remaining.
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
