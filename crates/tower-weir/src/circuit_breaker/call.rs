//! One admitted call, on its way to becoming a sample.

use std::sync::Arc;

use super::Circuit;
use super::circuit::{Board, NEVER_SLOW};
use super::machine::Pass;
use super::window::Sample;
use crate::admission::{Mode, Permit, Stay};
use crate::clock::{Moment, Nanos};
use crate::protocol::{Ending, Protocol, Report};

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

pub(super) type Classifier<P> = Arc<dyn Fn(&<P as Protocol>::Reply<'_>) -> Outcome + Send + Sync>;

#[allow(missing_debug_implementations, reason = "only sealed traits can name it")]
pub struct Call<P: Protocol> {
    circuit: Circuit,
    classifier: Option<Classifier<P>>,
    /// `None` once the circuit has the result.
    pass: Option<Pass>,
    /// When the call becomes a slow one. `NEVER` once its head has come: a long stream is not a slow call.
    slow_after: Moment,
    was_slow: bool,
    may_time_out: bool,
}

impl<P: Protocol> Call<P> {
    #[inline(always)]
    pub(super) fn new(circuit: Circuit, classifier: Option<Classifier<P>>, pass: Pass, mode: Mode) -> Self {
        let Board { clock, slow_call, .. } = circuit.board();
        let slow_after = match slow_call.get() {
            NEVER_SLOW => Moment::NEVER,
            time => clock.now() + time,
        };
        Self { circuit, classifier, pass: Some(pass), slow_after, was_slow: false, may_time_out: mode == Mode::Enforce }
    }

    #[inline]
    fn stop_timing(&mut self) -> bool {
        let slow_after = std::mem::replace(&mut self.slow_after, Moment::NEVER);
        self.was_slow |= slow_after != Moment::NEVER && self.circuit.board().clock.now() > slow_after;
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
    fn time_limit(&self) -> Option<Nanos> {
        self.circuit.board().timeout.get().filter(|_| self.may_time_out)
    }

    #[inline(always)]
    fn hear(&mut self, report: &Report<'_, P>) -> Stay {
        let slow = self.stop_timing();
        let outcome = match (report.ending, self.classifier.as_ref().zip(report.reply.as_ref())) {
            (Ending::StatusToCome, _) => return Stay::ForBody,
            (Ending::Refused(_), _) => Outcome::Ignore,
            (_, Some((classify, reply))) => classify(reply),
            (Ending::Success, None) => Outcome::Success,
            (Ending::Failure, None) => Outcome::Failure,
        };
        self.finish((outcome != Outcome::Ignore).then_some(Sample { failed: outcome == Outcome::Failure, slow }));
        Stay::No
    }
}

impl<P: Protocol> Drop for Call<P> {
    #[inline]
    fn drop(&mut self) {
        if self.pass.is_some() {
            let (failed, slow) = (std::thread::panicking(), self.stop_timing());
            self.finish((failed || slow).then_some(Sample { failed, slow }));
        }
    }
}
