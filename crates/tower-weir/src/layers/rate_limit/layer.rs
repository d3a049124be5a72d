//! The rate limit's decision.

use std::sync::{Arc, OnceLock, Weak};

use http::{Extensions, HeaderMap};

use super::applicant::{Applicant, Options};
use super::carry::Carrier;
use super::engine::Engine;
use super::headers;
use super::limiter::RateLimiter;
use super::local::{Details, QuotaHold};
use super::meter::Meter;
use super::permit::{Billing, RatePermit};
use super::remote::Decided;
use super::tab::{Deciding, Issuer, Tab};
use super::waiting::Waiters;
use crate::admission::{Common, Gate, Handle, Mode, Stay, Verdict, layer};
use crate::base::atomic::Shared;
use crate::base::clock::{Nanos, Now};
use crate::base::config::ConfigError;
use crate::keyed::Full;
use crate::pressure::Pressure;
use crate::rate::plan::{Ask, Decision, PlanId};
use crate::request::key::{Key, Keying};
use crate::request::protocol::{HeadFn, Protocol, Report};
use crate::request::quota::Quota;
use crate::request::rejection::Reason;
use crate::stats::Stats;

layer!(
    /// A layer that limits how many requests each caller may make in a period. The [module](crate::rate_limit) has an
    /// example.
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
    pub(super) carrier: Option<Carrier<P>>,
    pub(super) cost: Option<HeadFn<P, u64>>,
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
    /// Whether a request that fits needs nothing but its booking in memory.
    pub(super) only_books: bool,
    pub(super) waiting: Arc<Waiters>,
    pub(super) logged_unknown_plan: Shared<bool>,
    pub(super) pressure: Pressure,
    /// This state itself, if the limit is metered.
    pub(super) issuer: OnceLock<Weak<Self>>,
}

impl<P: Protocol> Rules<P> {
    pub(super) fn is_empty(&self) -> bool {
        let Self { deny, skip, plan, carrier, cost } = self;
        deny.is_empty() && skip.is_empty() && plan.is_none() && carrier.is_none() && cost.is_none()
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

    fn stop_tidying(&self) {
        self.limiter.engine.memory.table.stop_tidying();
    }
}

impl<P: Protocol> Gate<P> for State<P> {
    /// Boxed, since few limits need one and every request's future has room for it.
    type Permit = Box<RatePermit>;

    fn keying(&self) -> Option<&Keying<P>> {
        Some(&self.keying)
    }

    #[inline(always)]
    fn admit_usual(&self, _: &P::Head<'_>, _: Mode, now: &Now, _: &mut Option<Box<RatePermit>>) -> bool {
        let engine = &*self.limiter.engine;
        self.only_counts
            && engine.memory.admit(&Key::NONE, Ask::now(PlanId::DEFAULT, 1), engine.clock.read(now)).is_some()
    }

    #[inline(always)]
    fn admit(&self, head: &P::Head<'_>, mode: Mode, now: &Now) -> Verdict<Box<RatePermit>> {
        if self.rules.deny.iter().any(|denies| denies(head)) {
            return Verdict::no(Reason::Denied);
        }
        if self.rules.skip.iter().any(|skips| skips(head)) {
            return Verdict::Go(self.uncounted(head));
        }
        let read = self.keying.read(head);
        let key = match self.keying.key_in(&read, &self.common.name) {
            Ok(Some(key)) => key,
            Ok(None) => return Verdict::Go(self.uncounted(head)),
            Err(reason) => return Verdict::no(reason),
        };
        let ask = self.ask(self.plan_of(head, key), self.rules.cost.as_ref().map_or(1, |cost| cost(head)));
        let engine = &*self.limiter.engine;
        if self.only_books && engine.memory.admit(key, ask, engine.clock.read(now)).is_some() {
            return Verdict::Go(None);
        }
        self.apply(head, key, ask, mode, now)
    }

    fn watch(&self, head: &P::Head<'_>) -> Option<Box<RatePermit>> {
        self.uncounted(head)
    }

    fn overrule(&self, head: &P::Head<'_>) -> Option<Box<RatePermit>> {
        self.uncounted(head)
    }

    fn begin(&self, permit: &mut Box<RatePermit>, _: &P::Head<'_>) -> bool {
        if let Some(tab) = &permit.tab
            && let Some(booking) = permit.booking.take()
        {
            tab.open_with(booking);
        }
        false
    }

    fn label(&self, permit: &Box<RatePermit>, extensions: &mut Extensions) {
        if let Some(tab) = &permit.tab {
            Meter::join(tab, extensions);
        }
    }

    #[inline(never)]
    fn hear(&self, permit: &mut Box<RatePermit>, report: &Report<'_, P>, _: &Now) -> Stay {
        self.billing.as_ref().map_or(Stay::No, |billing| billing.settle(permit, report))
    }

    fn decorate(&self, permit: &mut Box<RatePermit>, response: &mut HeaderMap) {
        if let Some(newer) = permit.tab.as_ref().and_then(|tab| tab.take_headers()) {
            permit.headers = newer;
        }
        if !permit.headers.is_empty() {
            headers::merge(std::mem::take(&mut permit.headers), response);
        }
    }

    fn release(&self, permit: &mut Box<RatePermit>, _: &Now) {
        if let Some(tab) = &permit.tab {
            tab.settle();
        }
    }
}

impl<P: Protocol> Issuer for State<P> {
    fn parts(&self) -> (&Common, &Engine) {
        (&self.common, &self.limiter.engine)
    }

    fn decide(&self, tab: &Tab, (key, plan): (Key, PlanId), cost: u64, mode: Mode) -> Deciding {
        let applicant = Applicant {
            key,
            ask: self.ask(plan, cost),
            deadline: tab.deadline,
            options: self.options,
            mode,
            tells_quota: mode == Mode::Enforce,
            is_billed: true,
            tab: None,
            hold: None,
        };
        let verdict = self.judge(applicant, &Now::default());
        Box::pin(async move {
            let permit = match verdict {
                Verdict::Go(permit) => permit,
                Verdict::Wait(waiting) => waiting.await?,
                Verdict::No(refusal) => return Err(refusal),
            };
            Ok(permit.map_or_else(Default::default, |permit| (permit.booking, permit.headers)))
        })
    }
}

impl<P: Protocol> State<P> {
    #[inline(always)]
    fn plan_of(&self, head: &P::Head<'_>, key: &Key) -> PlanId {
        let plan = self.rules.plan.as_ref().map_or(PlanId::DEFAULT, |plan| self.plan_named(plan(head)));
        self.limiter.engine.ranges.plan_of(key).unwrap_or(plan)
    }

    #[inline(always)]
    fn ask(&self, plan: PlanId, cost: u64) -> Ask {
        Ask { plan, cost, max_wait: Nanos::ZERO, waits: self.options.max_wait > Nanos::ZERO }
    }

    /// A metered limit's handler needs its meter even when the limit does not count the request.
    #[inline(never)]
    fn uncounted(&self, head: &P::Head<'_>) -> Option<Box<RatePermit>> {
        let issuer = self.issuer.get()?.upgrade()?;
        let key = self.keying.key(head, &self.common.name).ok().flatten();
        let hold = key.and_then(|key| self.carry(head, &key).ok()?);
        let tab = Tab::new(issuer, P::as_http(head)?, key.map(|key| (key, self.plan_of(head, &key))), hold, false);
        Some(RatePermit::unbooked(Arc::new(tab)))
    }

    fn carry(&self, head: &P::Head<'_>, key: &Key) -> Result<Option<QuotaHold>, Full> {
        self.rules.carrier.as_ref().map_or(Ok(None), |carrier| carrier.carry(&self.limiter.engine, head, key))
    }

    /// The verdict when the key table has no room for a request's own quotas.
    #[cold]
    fn without_room(&self, head: &P::Head<'_>, key: &Key, plan: PlanId) -> Verdict<Box<RatePermit>> {
        let engine = &self.limiter.engine;
        let (decision, now) = (Decision::TableFull, engine.clock.now());
        let refusal = engine.refusal(key, plan, &Decided { decision, details: Details::default(), receipt: None, now });
        refusal.map_or_else(|| Verdict::Go(self.uncounted(head)), Verdict::No)
    }

    #[inline(never)]
    fn apply(&self, head: &P::Head<'_>, key: &Key, ask: Ask, mode: Mode, now: &Now) -> Verdict<Box<RatePermit>> {
        let Ok(hold) = self.carry(head, key) else { return self.without_room(head, key, ask.plan) };
        let (issuer, http) = (self.issuer.get().and_then(Weak::upgrade), P::as_http(head));
        let applicant = Applicant {
            key: *key,
            ask,
            deadline: http.filter(|_| ask.waits).and_then(|head| head.deadline()),
            options: self.options,
            mode,
            // A shadow must not show in responses.
            tells_quota: mode == Mode::Enforce && http.is_some(),
            is_billed: self.billing.is_some(),
            tab: issuer
                .zip(http)
                .map(|(issuer, head)| Arc::new(Tab::new(issuer, head, Some((*key, ask.plan)), hold.clone(), true))),
            hold,
        };
        self.judge(applicant, now)
    }

    #[inline(always)]
    fn judge(&self, applicant: Applicant, now: &Now) -> Verdict<Box<RatePermit>> {
        let engine = &self.limiter.engine;
        match &engine.remote {
            Some(remote) => applicant.in_store(engine.clone(), remote.clone(), self.waiting.clone()),
            None => applicant.in_memory(engine, &self.waiting, engine.clock.read(now)),
        }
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
    /// Returns the layer's counters and current load.
    pub fn stats(&self) -> Stats {
        let stats = Stats { waiting: self.state.waiting.count(), ..self.state.common.counters.snapshot() };
        self.state.limiter.engine.report(stats)
    }

    /// Returns a live measure of how close the layer is to its limit.
    ///
    /// Without keys, it is the share used of the default plan's tightest quota. With keys, it is the share of
    /// `max_keys` in use.
    pub fn pressure(&self) -> Pressure {
        self.state.pressure.clone()
    }

    /// Returns whether each key has its own budget. Otherwise all requests share one.
    pub fn is_keyed(&self) -> bool {
        self.state.keying.is_keyed()
    }

    /// Returns the limiter behind the layer. Use it to inspect or reset a key, or to change plans and overrides.
    pub fn limiter(&self) -> &RateLimiter {
        &self.state.limiter
    }

    /// Replaces the default plan's quotas, and keeps each key's usage. See [`RateLimiter::set_quotas`].
    pub fn set_quotas(&self, quotas: impl IntoIterator<Item = Quota>) -> Result<(), ConfigError> {
        self.state.limiter.set_quotas(quotas)
    }
}
