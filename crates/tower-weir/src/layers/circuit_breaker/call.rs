//! One admitted call, on its way to becoming a sample.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::time::{Sleep, sleep_until};

use super::circuit::{Circuit, NEVER_SLOW};
use super::machine::Pass;
use super::window::Sample;
use crate::admission::{Mode, Stay};
use crate::base::clock::{Moment, Now};
use crate::request::protocol::{Blame, Caller, FAIR_TIME, Head, Protocol, ReplyOutcome, Report};

/// How the breaker counts a call, as decided by your [`classify`](super::CircuitBreakerBuilder::classify) closure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The backend handled the call. It may still count as slow.
    Success,
    /// The backend failed.
    Failure,
    /// The call is not counted at all.
    Ignore,
}

impl Outcome {
    #[inline]
    pub(super) fn by_default(reply: ReplyOutcome) -> Self {
        match reply {
            _ if reply.blames_backend() => Self::Failure,
            ReplyOutcome::Failure(_) => Self::Ignore,
            _ => Self::Success,
        }
    }
}

pub(super) type Classifier<P> = Arc<dyn Fn(&<P as Protocol>::Reply<'_>) -> Outcome + Send + Sync>;

/// Its methods take the breaker's `main` circuit, so that a call without a key counts no reference.
pub struct Call {
    keyed: Option<Circuit>,
    /// `None` once the circuit has the result.
    pass: Option<Pass>,
    /// When the call becomes a slow one. `NEVER` once its head has come: a long stream is not a slow call.
    slow_after: Moment,
    times_out: Moment,
    /// Made when the call first has to wait.
    timer: Option<Pin<Box<Sleep>>>,
    caller: Caller,
    was_slow: bool,
    /// Whether it has succeeded, unless its body breaks.
    has_good_head: bool,
}

impl Call {
    #[inline(always)]
    pub(super) fn new(main: &Circuit, keyed: Option<Circuit>, pass: Pass, mode: Mode, now: &Now) -> Self {
        let settings = main.shared();
        let after = |time: Option<_>| time.map_or(Moment::NEVER, |time| settings.clock.read(now) + time);
        Self {
            keyed,
            pass: Some(pass),
            slow_after: after(Some(settings.slow_call.get()).filter(|&time| time != NEVER_SLOW)),
            times_out: after(settings.timeout.get().filter(|_| mode == Mode::Enforce)),
            timer: None,
            caller: Caller::default(),
            was_slow: false,
            has_good_head: false,
        }
    }

    /// True if the call has a timeout.
    #[inline(always)]
    pub(super) fn begin(&mut self, main: &Circuit, head: Option<Head<'_>>) -> bool {
        if let Some(head) = head {
            let slow_call = main.shared().slow_call.get();
            self.caller = Caller::of(&head, if slow_call == NEVER_SLOW { FAIR_TIME } else { slow_call });
        }
        self.times_out != Moment::NEVER
    }

    pub(super) fn poll_timeout(&mut self, main: &Circuit, cx: &mut Context<'_>) -> Poll<()> {
        if self.times_out == Moment::NEVER {
            return Poll::Pending;
        }
        self.timer
            .get_or_insert_with(|| Box::pin(sleep_until(main.shared().clock.instant(self.times_out))))
            .as_mut()
            .poll(cx)
    }

    #[inline(always)]
    pub(super) fn hear<P: Protocol>(
        &mut self,
        main: &Circuit,
        classifier: Option<&Classifier<P>>,
        report: &Report<'_, P>,
        now: &Now,
    ) -> Stay {
        let slow = self.stop_timing(main, now);
        let outcome = match self.caller.review(report.outcome) {
            ReplyOutcome::StatusToCome if self.caller.forgoes_body => Outcome::Ignore,
            ReplyOutcome::StatusToCome => return Stay::ForBody,
            ReplyOutcome::Refused(_) => Outcome::Ignore,
            // As if the caller had cancelled it.
            ReplyOutcome::Failure(Blame::Hurry | Blame::Upload) if slow => Outcome::Success,
            ReplyOutcome::Failure(Blame::Hurry | Blame::Upload) => Outcome::Ignore,
            ReplyOutcome::Failure(Blame::Overload) if main.shared().counts_pushback.get() => Outcome::Failure,
            _ if let Some((classify, reply)) = classifier.zip(report.reply.as_ref()) => classify(reply),
            reviewed => Outcome::by_default(reviewed),
        };
        if outcome == Outcome::Success && main.shared().judges_body.get() {
            self.has_good_head = true;
            return Stay::ForBody;
        }
        self.finish(main, (outcome != Outcome::Ignore).then_some(Sample { failed: outcome == Outcome::Failure, slow }));
        Stay::No
    }

    pub(super) fn hear_broken_body(&mut self, main: &Circuit) {
        let failed = self.caller.review(ReplyOutcome::Failure(Blame::Backend)).blames_backend();
        self.finish(main, Some(Sample { failed, slow: self.was_slow }));
    }

    #[inline(always)]
    pub(super) fn release(&mut self, main: &Circuit, now: &Now) {
        if self.pass.is_some() {
            let (failed, slow) = (std::thread::panicking(), self.stop_timing(main, now));
            self.finish(main, (failed || slow || self.has_good_head).then_some(Sample { failed, slow }));
        }
    }

    #[inline(always)]
    fn stop_timing(&mut self, main: &Circuit, now: &Now) -> bool {
        let slow_after = std::mem::replace(&mut self.slow_after, Moment::NEVER);
        self.was_slow |=
            slow_after != Moment::NEVER && main.shared().clock.read(now) > slow_after + self.caller.delay();
        self.was_slow
    }

    #[inline]
    fn finish(&mut self, main: &Circuit, sample: Option<Sample>) {
        if let Some(pass) = self.pass.take() {
            self.keyed.as_ref().unwrap_or(main).finish(pass, sample);
        }
    }
}
