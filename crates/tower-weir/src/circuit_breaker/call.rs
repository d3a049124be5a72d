//! One admitted call, on its way to becoming a sample.

use std::sync::Arc;

use super::Circuit;
use super::machine::Pass;
use super::window::Sample;
use crate::admission::{Permit, Stay};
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
    started: Moment,
    /// Settled at the head: a long stream is not a slow call.
    was_slow: Option<bool>,
    may_time_out: bool,
}

impl<P: Protocol> Call<P> {
    #[inline]
    pub(super) fn new(circuit: Circuit, classifier: Option<Classifier<P>>, pass: Pass, started: Moment) -> Self {
        Self { circuit, classifier, pass: Some(pass), started, was_slow: None, may_time_out: false }
    }

    #[inline]
    pub(super) fn with_timeout(mut self) -> Self {
        self.may_time_out = true;
        self
    }

    #[inline]
    fn is_slow(&mut self, now: Moment) -> bool {
        *self.was_slow.get_or_insert(now - self.started > self.circuit.board().slow_call.get())
    }

    #[inline]
    fn finish(&mut self, sample: Option<Sample>, now: Moment) {
        if let Some(pass) = self.pass.take() {
            self.circuit.finish(pass, sample, now);
        }
    }
}

impl<P: Protocol> Permit<P> for Call<P> {
    #[inline]
    fn time_limit(&self) -> Option<Nanos> {
        self.circuit.board().timeout.filter(|_| self.may_time_out)
    }

    #[inline]
    fn hear(&mut self, report: &Report<'_, P>) -> Stay {
        let now = self.circuit.board().clock.now();
        let slow = self.is_slow(now);
        let outcome = match (report.ending, self.classifier.as_ref().zip(report.reply.as_ref())) {
            (Ending::StatusToCome, _) => return Stay::ForBody,
            (Ending::Refused(_), _) => Outcome::Ignore,
            (_, Some((classify, reply))) => classify(reply),
            (Ending::Success, None) => Outcome::Success,
            (Ending::Failure, None) => Outcome::Failure,
        };
        self.finish((outcome != Outcome::Ignore).then_some(Sample { failed: outcome == Outcome::Failure, slow }), now);
        Stay::No
    }
}

impl<P: Protocol> Drop for Call<P> {
    #[inline]
    fn drop(&mut self) {
        if self.pass.is_some() {
            let now = self.circuit.board().clock.now();
            let (failed, slow) = (std::thread::panicking(), self.is_slow(now));
            self.finish((failed || slow).then_some(Sample { failed, slow }), now);
        }
    }
}
