//! The shedder's decision.

use std::sync::Arc;

use http::Extensions;

use super::PriorityShedBuilder;
use super::cohort::Cohorts;
use super::cutoff::Cutoff;
use super::shares::Shares;
use crate::admission::{Common, Mode, Permit, Stay, Verdict, admitting_layer};
use crate::pressure::Pressure;
use crate::request::key::Keying;
use crate::request::priority::{Guaranteed, Priority};
use crate::request::protocol::{HeadFn, Protocol, ReplyOutcome, Report};
use crate::request::rejection::Reason;
use crate::stats::Stats;

admitting_layer!(
    /// Refuses the lowest priority first as pressure rises. See the [module](crate::priority_shed).
    PriorityShedLayer, PriorityShed, PriorityShedBuilder, State, Class
);

pub(super) struct State<P: Protocol> {
    pub(super) common: Common,
    pub(super) classify: Option<HeadFn<P, Priority>>,
    pub(super) keying: Keying<P>,
    pub(super) cutoff: Cutoff,
    pub(super) cohorts: Cohorts,
    pub(super) shares: Option<Arc<Shares>>,
}

/// What the layers further in must know of an admitted request.
#[allow(missing_debug_implementations, reason = "only sealed traits can name it")]
pub struct Class {
    /// `None` if the request says so already.
    priority: Option<Priority>,
    is_guaranteed: bool,
    earns_for: Option<Arc<Shares>>,
}

impl<P: Protocol> Permit<P> for Class {
    fn listens(&self) -> bool {
        self.earns_for.is_some()
    }

    fn label(&self, extensions: &mut Extensions) {
        match self.priority {
            Some(Priority::NORMAL) => _ = extensions.remove::<Priority>(),
            Some(priority) => _ = extensions.insert(priority),
            None => {}
        }
        if self.is_guaranteed {
            extensions.insert(Guaranteed);
        }
    }

    fn hear(&mut self, report: &Report<'_, P>) -> Stay {
        if let Some(shares) = self.earns_for.take().filter(|_| !matches!(report.outcome, ReplyOutcome::Refused(_))) {
            shares.earn();
        }
        Stay::No
    }
}

impl<P: Protocol> State<P> {
    #[inline]
    fn admit(&self, head: &P::Head<'_>, mode: Mode) -> Verdict<Class> {
        let stated = P::as_http(head).map(|head| head.priority()).unwrap_or_default();
        let priority = self.classify.as_ref().map_or(stated, |classify| classify(head));
        let mut class =
            Class { priority: (priority != stated).then_some(priority), is_guaranteed: false, earns_for: None };
        let Some(depth) = self.cutoff.depth(&self.common.name) else {
            return Verdict::Go(class.priority.is_some().then_some(class));
        };
        class.is_guaranteed = self.shares.as_ref().is_some_and(|shares| shares.try_spend(priority));
        if !class.is_guaranteed && self.is_shed(head, depth - priority.rank() as f64) {
            match mode {
                Mode::Enforce => return Verdict::no(Reason::Shed),
                // The queues further in still need the priority.
                Mode::Shadow => {
                    self.common.counters.would_refuse();
                    self.common.refused_keys.note(|| self.keying.key(head, &self.common.name).ok().flatten());
                }
            }
        }
        class.earns_for.clone_from(&self.shares);
        Verdict::Go(Some(class))
    }

    /// `share` is how much of the request's priority is being shed.
    fn is_shed(&self, head: &P::Head<'_>, share: f64) -> bool {
        let user = || self.keying.key(head, &self.common.name).ok().flatten().filter(|key| !key.is_none());
        share >= 1.0 || (share > 0.0 && self.cohorts.standing(user()) < share)
    }
}

impl<P: Protocol> PriorityShedLayer<P> {
    /// The layer's counts.
    pub fn stats(&self) -> Stats {
        self.state.common.counters.snapshot()
    }

    /// The pressure that the layer acts on.
    pub fn pressure(&self) -> Pressure {
        self.state.cutoff.pressure.clone()
    }
}
