//! The shedder's decision.

use std::sync::Arc;

use http::Extensions;

use super::cohort::Cohorts;
use super::depth::{Depth, Gauge};
use super::forecast::Forecast;
use super::shares::Shares;
use crate::admission::{Common, Gate, Handle, Mode, Stay, Verdict, layer};
use crate::base::clock::Now;
use crate::pressure::Pressure;
use crate::request::chain::{Cohort, Context, Cutoff, Notes};
use crate::request::key::Keying;
use crate::request::priority::{Guaranteed, Priority};
use crate::request::protocol::{HeadFn, Protocol, ReplyOutcome, Report};
use crate::request::rejection::Reason;
use crate::stats::Stats;

layer!(
    /// A layer that refuses the lowest priorities first as pressure rises. The [module](crate::priority_shed) has an
    /// example.
    PriorityShedLayer, PriorityShed, State
);

pub struct State<P: Protocol> {
    pub(super) common: Common,
    pub(super) classify: Option<HeadFn<P, Priority>>,
    pub(super) keying: Keying<P>,
    pub(super) gauge: Gauge,
    pub(super) forecast: Arc<Forecast>,
    /// Callers must go on sending a priority that has a guaranteed share.
    pub(super) highest_told: Cutoff,
    pub(super) cohorts: Cohorts,
    pub(super) shares: Option<Arc<Shares>>,
}

/// What the layers further in must know of an admitted request.
#[derive(Default)]
pub struct Class {
    /// `None` if the request says so already.
    priority: Option<Priority>,
    is_guaranteed: bool,
    earns_shares: bool,
    /// The priority of a request that the forecast has counted, and whose refusal further in it must hear.
    counted_as: Option<Priority>,
}

impl<P: Protocol> Handle for State<P> {
    #[inline(always)]
    fn common(&self) -> &Common {
        &self.common
    }
}

impl<P: Protocol> Gate<P> for State<P> {
    type Permit = Class;

    fn keying(&self) -> Option<&Keying<P>> {
        Some(&self.keying)
    }

    #[inline]
    fn admit(&self, head: &P::Head<'_>, mode: Mode, _: &Now) -> Verdict<Class> {
        let http = P::as_http(head);
        let context = http.and_then(|head| head.extensions().get::<Context>());
        let stated = http.map(|head| head.priority()).unwrap_or_default();
        let classify = self.classify.as_ref().filter(|_| !context.is_some_and(Context::is_inherited));
        let priority = classify.map_or(stated, |classify| classify(head));
        let class = Class { priority: (priority != stated).then_some(priority), ..Class::default() };
        let depth = self.gauge.depth(&self.common.name);
        if !depth.is_overloaded && depth.relayed == Cutoff::NONE && context.is_none() {
            return Verdict::Go(class.priority.is_some().then_some(class));
        }
        self.decide(head, mode, priority, depth, context, class)
    }

    #[inline]
    fn label(&self, class: &Class, extensions: &mut Extensions) {
        match class.priority {
            Some(Priority::NORMAL) => _ = extensions.remove::<Priority>(),
            Some(priority) => _ = extensions.insert(priority),
            None => {}
        }
        if class.is_guaranteed {
            extensions.insert(Guaranteed);
        }
    }

    fn listens(&self, class: &Class) -> bool {
        class.earns_shares || class.counted_as.is_some()
    }

    fn hear(&self, class: &mut Class, report: &Report<'_, P>, _: &Now) -> Stay {
        match (report.outcome, class.counted_as, &self.shares) {
            (
                ReplyOutcome::Refused(Reason::QueueFull | Reason::WaitTooLong | Reason::OverConcurrency),
                Some(priority),
                _,
            ) => {
                self.forecast.count_refusal(Cutoff::at(priority.min(Priority::HIGH).rank() as f64 + 1.0));
            }
            (ReplyOutcome::Refused(_), ..) | (.., None) => {}
            (.., Some(shares)) => _ = class.earns_shares.then(|| shares.earn()),
        }
        Stay::No
    }
}

impl<P: Protocol> State<P> {
    #[inline(never)]
    fn decide(
        &self,
        head: &P::Head<'_>,
        mode: Mode,
        priority: Priority,
        depth: Depth,
        context: Option<&Context>,
        mut class: Class,
    ) -> Verdict<Class> {
        let (cutoff, inherited) = (depth.cutoff(), context.and_then(|context| context.notes().standing.cohort));
        // Reading the key is needless unless the priority is shed in part, or the cohort is passed on.
        let is_needed = context.is_some() || cutoff.splits(priority);
        let cohort = inherited.or_else(|| is_needed.then(|| self.cohort_of(head)));
        let shares = self.shares.as_ref().filter(|_| depth.is_overloaded);
        class.earns_shares = shares.is_some();
        class.is_guaranteed = shares.is_some_and(|shares| shares.try_spend(priority));
        let is_invited = context.is_some_and(|context| self.has_invited(context, priority, cohort));
        let applied = match (class.is_guaranteed, is_invited) {
            (true, _) => depth.relayed,
            (false, true) => depth.steady.max(depth.relayed),
            (false, false) => cutoff,
        };
        let is_shed = applied.refuses(priority, cohort.unwrap_or_default());
        if let Some(context) = context {
            let Notes { standing, is_invited: invited, .. } = &mut *context.notes();
            *invited = is_invited;
            let is_classified = self.classify.is_some() || standing.priority.is_some() || priority != Priority::NORMAL;
            (standing.priority, standing.cohort) = (is_classified.then_some(priority), cohort);
        }
        if let Some(context) = context.filter(|_| mode == Mode::Enforce) {
            class.counted_as = self.tell_caller(context, priority, depth, is_shed).then_some(priority);
        }
        if is_shed {
            self.common.counters.shed(priority, mode == Mode::Shadow);
        }
        match (is_shed, mode) {
            (false, _) => {}
            (true, Mode::Enforce) => return Verdict::no(Reason::Shed),
            // The queues further in still need the priority.
            (true, Mode::Shadow) => {
                self.common.refused_keys.note(true, || self.keying.key(head, &self.common.name).ok().flatten());
                self.common.would_refuse(Reason::Shed.into(), P::as_http(head));
            }
        }
        Verdict::Go(Some(class))
    }

    /// Whether the request has passed the cut-off that this shedder told. Callers have worked on it since, and such
    /// requests only just fill the service, so a queue that is long by chance is no reason to shed it.
    fn has_invited(&self, context: &Context, priority: Priority, cohort: Option<Cohort>) -> bool {
        let (told, passed) = (self.forecast.cutoff(), context.notes().standing.passed);
        told > Cutoff::NONE && passed > Cutoff::NONE && !told.refuses(priority, cohort.unwrap_or_default())
    }

    /// Notes the cut-off for the reply. True if the forecast has counted the request.
    fn tell_caller(&self, context: &Context, priority: Priority, depth: Depth, is_shed: bool) -> bool {
        let mut notes = context.notes();
        let is_counted = context.has_listeners();
        if is_counted {
            self.forecast.count_arrival(priority, notes.standing.passed, depth.busy, depth.jumpy);
            is_shed.then(|| self.forecast.count_refusal(Cutoff::NONE));
        }
        let own = self.forecast.cutoff().max(depth.steady).min(self.highest_told);
        let told = if notes.has_fallback { Cutoff::NONE } else { own.max(depth.relayed) };
        notes.cutoff = notes.cutoff.max(Some(told));
        notes.hides_demand |= told > depth.relayed;
        notes.standing.passed = notes.standing.passed.max(depth.relayed);
        is_counted
    }

    fn cohort_of(&self, head: &P::Head<'_>) -> Cohort {
        self.cohorts.of(self.keying.key(head, &self.common.name).ok().flatten().filter(|key| !key.is_none()))
    }
}

impl<P: Protocol> PriorityShedLayer<P> {
    /// Returns the layer's counters.
    pub fn stats(&self) -> Stats {
        self.state.common.counters.snapshot()
    }

    /// Returns the pressure that the layer acts on.
    pub fn pressure(&self) -> Pressure {
        self.state.gauge.pressure.clone()
    }
}
