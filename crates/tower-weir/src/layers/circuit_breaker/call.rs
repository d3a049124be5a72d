//! One admitted call, on its way to becoming a sample.

use std::sync::Arc;

use super::Circuit;
use super::circuit::{NEVER_SLOW, SharedSettings};
use super::machine::Pass;
use super::window::Sample;
use crate::admission::{Mode, Permit, Stay};
use crate::base::clock::{Moment, Nanos};
use crate::request::protocol::{Blame, Caller, FAIR_TIME, Protocol, ReplyOutcome, Report};

/// What a [classifier](super::CircuitBreakerBuilder::classify) makes of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The backend did its job. The call may still count as slow.
    Success,
    /// The backend failed.
    Failure,
    /// The call is not counted at all.
    Ignore,
}

impl Outcome {
    #[inline]
    pub(super) fn by_default(blame: Option<Blame>) -> Self {
        match blame {
            None => Self::Success,
            Some(blame) if blame.is_backends() => Self::Failure,
            Some(_) => Self::Ignore,
        }
    }
}

pub(super) type Classifier<P> = Arc<dyn Fn(&<P as Protocol>::Reply<'_>) -> Outcome + Send + Sync>;

#[allow(missing_debug_implementations, reason = "only sealed traits can name it")]
pub struct Call<P: Protocol> {
    circuit: Circuit,
    classifier: Option<Classifier<P>>,
    /// `None` once the circuit has the result.
    pass: Option<Pass>,
    /// When the call becomes a slow one. `NEVER` once its head has come: a long stream is not a slow call.
    slow_after: Moment,
    caller: Caller,
    was_slow: bool,
    /// Whether it has succeeded, unless its body breaks.
    has_good_head: bool,
    may_time_out: bool,
}

impl<P: Protocol> Call<P> {
    #[inline(always)]
    pub(super) fn new(circuit: Circuit, classifier: Option<Classifier<P>>, pass: Pass, mode: Mode) -> Self {
        let SharedSettings { clock, slow_call, .. } = circuit.board();
        let slow_after = match slow_call.get() {
            NEVER_SLOW => Moment::NEVER,
            time => clock.now() + time,
        };
        Self {
            circuit,
            classifier,
            pass: Some(pass),
            slow_after,
            caller: Caller::default(),
            was_slow: false,
            has_good_head: false,
            may_time_out: mode == Mode::Enforce,
        }
    }

    #[inline]
    fn stop_timing(&mut self) -> bool {
        let slow_after = std::mem::replace(&mut self.slow_after, Moment::NEVER);
        self.was_slow |=
            slow_after != Moment::NEVER && self.circuit.board().clock.now() > slow_after + self.caller.delay();
        self.was_slow
    }

    #[inline]
    fn finish(&mut self, sample: Option<Sample>) {
        if let Some(pass) = self.pass.take() {
            self.circuit.finish(pass, sample);
        }
    }
}

impl<P: Protocol> Permit<P> for Call<P> {
    #[inline]
    fn meet(&mut self, head: &P::Head<'_>) {
        if let Some(head) = P::as_http(head) {
            let slow_call = self.circuit.board().slow_call.get();
            self.caller = Caller::of(&head, if slow_call == NEVER_SLOW { FAIR_TIME } else { slow_call });
        }
    }

    #[inline]
    fn time_limit(&self) -> Option<Nanos> {
        self.circuit.board().timeout.get().filter(|_| self.may_time_out)
    }

    #[inline(always)]
    fn hear(&mut self, report: &Report<'_, P>) -> Stay {
        let slow = self.stop_timing();
        let blame = report.blame.map(|blame| self.caller.review(blame));
        let outcome = match (report.outcome, blame, self.classifier.as_ref().zip(report.reply.as_ref())) {
            (ReplyOutcome::StatusToCome, ..) if self.caller.forgoes_body => Outcome::Ignore,
            (ReplyOutcome::StatusToCome, ..) => return Stay::ForBody,
            (ReplyOutcome::Refused(_), ..) => Outcome::Ignore,
            // As if the caller had cancelled it.
            (_, Some(Blame::Hurry | Blame::Upload), _) if slow => Outcome::Success,
            (_, Some(Blame::Hurry | Blame::Upload), _) => Outcome::Ignore,
            (_, Some(Blame::Overload), _) if self.circuit.board().counts_pushback.get() => Outcome::Failure,
            (.., Some((classify, reply))) => classify(reply),
            (_, blame, None) => Outcome::by_default(blame),
        };
        if outcome == Outcome::Success && self.circuit.board().judges_body.get() {
            self.has_good_head = true;
            return Stay::ForBody;
        }
        self.finish((outcome != Outcome::Ignore).then_some(Sample { failed: outcome == Outcome::Failure, slow }));
        Stay::No
    }

    fn hear_broken_body(&mut self) {
        let failed = self.caller.review(Blame::Backend).is_backends();
        self.finish(Some(Sample { failed, slow: self.was_slow }));
    }
}

impl<P: Protocol> Drop for Call<P> {
    #[inline]
    fn drop(&mut self) {
        if self.pass.is_some() {
            let (failed, slow) = (std::thread::panicking(), self.stop_timing());
            self.finish((failed || slow || self.has_good_head).then_some(Sample { failed, slow }));
        }
    }
}
