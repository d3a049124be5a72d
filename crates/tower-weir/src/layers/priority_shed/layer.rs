//! The shedder's decision.

use std::sync::Arc;

use http::Extensions;

use super::cohort::Cohorts;
use super::cutoff::Cutoff;
use super::shares::Shares;
use crate::admission::{Common, Gate, Handle, Mode, Stay, Verdict, layer};
use crate::base::clock::Now;
use crate::pressure::Pressure;
use crate::request::key::Keying;
use crate::request::priority::{Guaranteed, Priority};
use crate::request::protocol::{HeadFn, Protocol, ReplyOutcome, Report};
use crate::request::rejection::Reason;
use crate::stats::Stats;

layer!(
    /// Refuses the lowest priority first as pressure rises. See the [module](crate::priority_shed).
    PriorityShedLayer, PriorityShed, State
);

pub struct State<P: Protocol> {
    pub(super) common: Common,
    pub(super) classify: Option<HeadFn<P, Priority>>,
    pub(super) keying: Keying<P>,
    pub(super) cutoff: Cutoff,
    pub(super) cohorts: Cohorts,
    pub(super) shares: Option<Arc<Shares>>,
}

/// What the layers further in must know of an admitted request.
pub struct Class {
    /// `None` if the request says so already.
    priority: Option<Priority>,
    is_guaranteed: bool,
    earns_shares: bool,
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
        let stated = P::as_http(head).map(|head| head.priority()).unwrap_or_default();
        let priority = self.classify.as_ref().map_or(stated, |classify| classify(head));
        let mut class =
            Class { priority: (priority != stated).then_some(priority), is_guaranteed: false, earns_shares: false };
        let Some(depth) = self.cutoff.depth(&self.common.name) else {
            return Verdict::Go(class.priority.is_some().then_some(class));
        };
        class.is_guaranteed = self.shares.as_ref().is_some_and(|shares| shares.try_spend(priority));
        if !class.is_guaranteed && self.is_shed(head, depth - priority.rank() as f64) {
            match mode {
                Mode::Enforce => return Verdict::no(Reason::Shed),
                // The queues further in still need the priority.
                Mode::Shadow => {
                    self.common.refused_keys.note(|| self.keying.key(head, &self.common.name).ok().flatten());
                    self.common.would_refuse(Reason::Shed.into(), P::as_http(head));
                }
            }
        }
        class.earns_shares = self.shares.is_some();
        Verdict::Go(Some(class))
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
        class.earns_shares
    }

    fn hear(&self, _: &mut Class, report: &Report<'_, P>, _: &Now) -> Stay {
        if let Some(shares) = self.shares.as_ref().filter(|_| !matches!(report.outcome, ReplyOutcome::Refused(_))) {
            shares.earn();
        }
        Stay::No
    }
}

impl<P: Protocol> State<P> {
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
