//! The rate limit's decision.

use std::sync::Arc;

use http::HeaderMap;

use super::headers::{self, Headers};
use super::permit::{Billing, RatePermit};
use super::reservation::Booking;
use super::waiting::WaitingRoom;
use super::{LegacyReset, RateLimiter};
use crate::admission::{Common, Gate, Handle, Mode, Stay, Verdict, layer};
use crate::base::atomic::Shared;
use crate::base::clock::{Moment, Nanos, Now};
use crate::base::config::ConfigError;
use crate::pressure::Pressure;
use crate::rate::plan::{Ask, Decision, PlanId};
use crate::request::key::{Key, Keying};
use crate::request::protocol::{HeadFn, Protocol, Refusal, Report};
use crate::request::quota::Quota;
use crate::request::rejection::Reason;
use crate::stats::Stats;

layer!(
    /// Holds each caller to a count in a period. See the [module](crate::rate_limit).
    RateLimitLayer, RateLimit, State
);

/// One more than a plan's name can have.
const MAX_LOGGED_PLAN: usize = 64;

type PlanFn<P> = Box<dyn for<'a> Fn(&'a <P as Protocol>::Head<'_>) -> &'a str + Send + Sync>;

/// What the builder's closures say of a request.
pub(super) struct Rules<P: Protocol> {
    pub(super) deny: Vec<HeadFn<P, bool>>,
    pub(super) skip: Vec<HeadFn<P, bool>>,
    pub(super) plan: Option<PlanFn<P>>,
    pub(super) cost: Option<HeadFn<P, u64>>,
}

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) max_wait: Nanos,
    pub(super) max_waiting: usize,
    pub(super) headers_on_admitted: bool,
    pub(super) legacy_headers: Option<LegacyReset>,
}

pub struct State<P: Protocol> {
    pub(super) common: Common,
    pub(super) limiter: RateLimiter,
    pub(super) keying: Keying<P>,
    pub(super) rules: Rules<P>,
    pub(super) billing: Option<Billing<P>>,
    pub(super) options: Options,
    /// Whether every request costs 1 of one budget in memory, and needs no permit.
    pub(super) only_counts: bool,
    pub(super) waiting: Arc<WaitingRoom>,
    pub(super) logged_unknown_plan: Shared<bool>,
    pub(super) pressure: Pressure,
}

impl<P: Protocol> Rules<P> {
    pub(super) fn is_empty(&self) -> bool {
        let Self { deny, skip, plan, cost } = self;
        deny.is_empty() && skip.is_empty() && plan.is_none() && cost.is_none()
    }
}

impl<P: Protocol> Handle for State<P> {
    #[inline(always)]
    fn common(&self) -> &Common {
        &self.common
    }

    fn release_waiters(&self) {
        self.waiting.release_all();
    }
}

impl<P: Protocol> Gate<P> for State<P> {
    type Permit = RatePermit;

    fn keying(&self) -> Option<&Keying<P>> {
        Some(&self.keying)
    }

    #[inline(always)]
    fn admit(&self, head: &P::Head<'_>, mode: Mode, now: &Now) -> Verdict<RatePermit> {
        const ONE: Ask = Ask { plan: PlanId::DEFAULT, cost: 1, max_wait: Nanos::ZERO, waits: false };
        let engine = &*self.limiter.engine;
        // A refusal spends nothing, so the general way can simply ask again.
        if self.only_counts
            && matches!(engine.memory.book(&Key::NONE, ONE, engine.clock.read(now)), Decision::Booked(_))
        {
            return Verdict::Go(None);
        }
        self.admit_by_rules(head, mode, now)
    }

    #[inline(never)]
    fn hear(&self, permit: &mut RatePermit, report: &Report<'_, P>, _: &Now) -> Stay {
        self.billing.as_ref().map_or(Stay::No, |billing| billing.settle(&mut permit.booking, report))
    }

    fn decorate(&self, permit: &mut RatePermit, response: &mut HeaderMap) {
        if !permit.headers.is_empty() {
            headers::merge(std::mem::take(&mut permit.headers), response);
        }
    }
}

impl<P: Protocol> State<P> {
    #[inline(never)]
    fn admit_by_rules(&self, head: &P::Head<'_>, mode: Mode, now: &Now) -> Verdict<RatePermit> {
        if self.rules.deny.iter().any(|denies| denies(head)) {
            return Verdict::no(Reason::Denied);
        }
        if self.rules.skip.iter().any(|skips| skips(head)) {
            return Verdict::Go(None);
        }
        let read = self.keying.read(head);
        let key = match self.keying.key_in(&read, &self.common.name) {
            Ok(Some(key)) => key,
            Ok(None) => return Verdict::Go(None),
            Err(reason) => return Verdict::no(reason),
        };
        let plan = self.rules.plan.as_ref().map_or(PlanId::DEFAULT, |plan| self.plan_named(plan(head)));
        let plan = self.limiter.engine.callers.ranges.plan_of(key).unwrap_or(plan);
        let cost = self.rules.cost.as_ref().map_or(1, |cost| cost(head));
        let ask = Ask { plan, cost, max_wait: Nanos::ZERO, waits: self.options.max_wait > Nanos::ZERO };
        let engine = &*self.limiter.engine;
        if let Some(remote) = &engine.remote {
            return self.admit_by_store(remote, head, *key, ask, mode);
        }
        let now = engine.clock.read(now);
        // A shadow must not show in responses.
        let tells_quota = mode == Mode::Enforce && P::as_http(head).is_some();
        let (decision, headers) = match tells_quota && self.options.headers_on_admitted {
            true => self.book_and_tell(key, ask, now),
            false => match engine.memory.book(key, ask, now) {
                Decision::Booked(_) if self.billing.is_none() => return Verdict::Go(None),
                decision => (decision, Headers::new()),
            },
        };
        match decision {
            Decision::NotBefore(at) if at <= now + self.options.max_wait => self.wait(head, key, ask, now, mode),
            _ => self.verdict(decision, headers, key, ask, now, tells_quota),
        }
    }

    /// Books, and gives the headers of an admitted reply.
    #[inline(never)]
    fn book_and_tell(&self, key: &Key, ask: Ask, now: Moment) -> (Decision, Headers) {
        match self.limiter.engine.memory.book_and_report(key, ask, now) {
            (decision @ Decision::Booked(_), status) => {
                (decision, headers::render(self.common.name.as_str(), &status, None, self.options.legacy_headers, now))
            }
            (decision, _) => (decision, Headers::new()),
        }
    }

    #[inline(never)]
    fn verdict(
        &self,
        decision: Decision,
        headers: Headers,
        key: &Key,
        ask: Ask,
        now: Moment,
        tells_quota: bool,
    ) -> Verdict<RatePermit> {
        let engine = &*self.limiter.engine;
        match engine.outcome(decision, now) {
            Ok(_) if decision == Decision::TableFull => Verdict::Go(None),
            Ok(at) => {
                let booking = self.billing.is_some().then(|| self.booking(key, ask, at));
                Verdict::Go(Some(RatePermit { headers, booking }))
            }
            Err((reason, retry_after)) => {
                let mut refusal = Refusal { retry_after, headers, ..reason.into() };
                if tells_quota && matches!(reason, Reason::RateExceeded | Reason::CostTooHigh) {
                    let (name, status) = (self.common.name.as_str(), engine.memory.status(key, ask.plan, now));
                    let retry_after = retry_after.map(Into::into);
                    refusal.headers = headers::render(name, &status, retry_after, self.options.legacy_headers, now);
                }
                Verdict::No(refusal)
            }
        }
    }

    /// Books a later time for a request that does not fit now, if it has a place and the time to wait.
    #[inline(never)]
    fn wait(&self, head: &P::Head<'_>, key: &Key, ask: Ask, now: Moment, mode: Mode) -> Verdict<RatePermit> {
        let http = P::as_http(head);
        let deadline = http.and_then(|head| head.deadline());
        let time_left =
            deadline.map_or(Nanos::CENTURY, |end| end.instant().duration_since(tokio::time::Instant::now()).into());
        let place = self.waiting.enter(self.options.max_waiting);
        let ask = Ask { max_wait: place.as_ref().map_or(Nanos::ZERO, |_| self.options.max_wait.min(time_left)), ..ask };
        let tells_quota = mode == Mode::Enforce && http.is_some();
        let booked = match tells_quota && self.options.headers_on_admitted {
            true => self.book_and_tell(key, ask, now),
            false => (self.limiter.engine.memory.book(key, ask, now), Headers::new()),
        };
        match (booked, place) {
            ((Decision::Booked(at), headers), Some(place)) if mode == Mode::Enforce => {
                let wait = place.hold(self.booking(key, ask, at).wait());
                Verdict::Wait(Box::pin(async move { Ok(Some(RatePermit { headers, booking: wait.await })) }))
            }
            ((decision, headers), _) => self.verdict(decision, headers, key, ask, now, tells_quota),
        }
    }

    fn booking(&self, key: &Key, ask: Ask, at: Moment) -> Booking {
        Booking::new(RateLimiter { engine: self.limiter.engine.clone(), plan: ask.plan }, key, ask.cost, at)
    }

    fn plan_named(&self, plan: &str) -> PlanId {
        self.limiter.engine.plan_id(plan).unwrap_or_else(|| {
            if self.logged_unknown_plan.change(false, true) {
                let (layer, plan) = (self.common.name.as_str(), plan.chars().take(MAX_LOGGED_PLAN).collect::<String>());
                tracing::error!(target: "tower_weir::rate_limit", layer, ?plan, "plan_fn chose a plan that was never added, so the default plan applies");
            }
            PlanId::DEFAULT
        })
    }
}

impl<P: Protocol> RateLimitLayer<P> {
    /// The layer's counts.
    pub fn stats(&self) -> Stats {
        let stats = Stats { waiting: self.state.waiting.count(), ..self.state.common.counters.snapshot() };
        self.state.limiter.engine.report(stats)
    }

    /// Without keys, the share that is spent of the default plan's tightest quota. With keys, the share of `max_keys`
    /// that is in use.
    pub fn pressure(&self) -> Pressure {
        self.state.pressure.clone()
    }

    /// Whether each key has a budget of its own, rather than all requests sharing one.
    pub fn is_keyed(&self) -> bool {
        self.state.keying.is_keyed()
    }

    /// The limiter behind the layer, to look at a key, reset it, or change plans and overrides.
    pub fn limiter(&self) -> &RateLimiter {
        &self.state.limiter
    }

    /// Replaces the default plan's quotas, and keeps what has been spent. See [`RateLimiter::set_quotas`].
    pub fn set_quotas(&self, quotas: impl IntoIterator<Item = Quota>) -> Result<(), ConfigError> {
        self.state.limiter.set_quotas(quotas)
    }
}
