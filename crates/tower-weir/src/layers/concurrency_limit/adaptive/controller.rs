//! The running algorithm, whichever was chosen. It has no clock: `now` is an argument.

use std::sync::Arc;
use std::time::Duration;

use super::aimd::Aimd;
use super::algorithm::{Algorithm, Range, Sample};
use super::custom::Custom;
use super::gradient::Gradient;
use crate::base::clock::Moment;
use crate::base::config::{ConfigError, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice<A> {
    Gradient,
    Aimd(Duration),
    Custom(A),
}

/// An [`Adaptive`](crate::Adaptive) with its defaults filled in.
pub(crate) struct Tuning {
    pub(super) choice: Choice<Box<dyn Algorithm>>,
    pub(super) initial: usize,
    pub(super) range: Range,
}

impl Tuning {
    pub(crate) fn check(self, subject: Subject<'_>) -> Result<Self, ConfigError> {
        let Self { initial, range: Range { min, max }, .. } = self;
        if min == 0 || min > initial || initial > max {
            let problem =
                format_args!("has min {min}, initial {initial} and max {max}; give them in that order, from 1 up");
            return Err(subject.error("adaptive", problem));
        }
        match self.choice {
            Choice::Aimd(Duration::ZERO) => {
                Err(subject.error("adaptive", "takes every call as too slow; give aimd a time"))
            }
            _ => Ok(self),
        }
    }
}

pub(crate) enum Controller {
    Gradient(Box<Gradient>),
    Aimd { aimd: Aimd, limit: f64, range: Range },
    Custom(Arc<Custom>),
}

impl Controller {
    /// It goes on from what `previous` has learned, within the new range.
    pub(crate) fn new(Tuning { choice, initial, range }: Tuning, previous: Option<Self>) -> Self {
        let limit = range.clamp(previous.as_ref().map_or(initial as f64, Self::exact_limit));
        match (choice, previous) {
            (Choice::Gradient, Some(Self::Gradient(mut gradient))) => {
                (gradient.limit, gradient.range) = (limit, range);
                Self::Gradient(gradient)
            }
            (Choice::Gradient, _) => Self::Gradient(Box::new(Gradient::new(limit, range))),
            (Choice::Aimd(too_slow), previous) => {
                let stale_calls = if let Some(Self::Aimd { aimd, .. }) = previous { aimd.stale_calls } else { 0 };
                Self::Aimd { aimd: Aimd { too_slow, stale_calls }, limit, range }
            }
            (Choice::Custom(algorithm), _) => Self::Custom(Arc::new(Custom::new(algorithm, limit, range))),
        }
    }

    fn exact_limit(&self) -> f64 {
        match self {
            Self::Gradient(gradient) => gradient.limit,
            Self::Aimd { limit, .. } => *limit,
            Self::Custom(custom) => custom.limit.get(),
        }
    }

    pub(crate) fn limit(&self) -> usize {
        if let Self::Gradient(gradient) = self { gradient.limit() } else { self.exact_limit() as usize }
    }

    /// The user's algorithm, which must be neither run nor dropped under the controller's lock.
    pub(crate) fn custom(&self) -> Option<Arc<Custom>> {
        if let Self::Custom(custom) = self { Some(custom.clone()) } else { None }
    }

    /// A request has found the limit [nearly reached](super::algorithm::is_crowded).
    pub(crate) fn crowded(&mut self, in_flight: usize, unanswered: usize, now: Moment) {
        if let Self::Gradient(gradient) = self {
            gradient.crowded(in_flight, unanswered, now);
        }
    }

    /// Tells a built-in algorithm. The caller must tell a [`custom`](Self::custom) one.
    pub(crate) fn observe(&mut self, sample: Sample) {
        match self {
            Self::Gradient(gradient) => gradient.observe(sample),
            Self::Aimd { aimd, limit, range } => *limit = range.clamp(aimd.update(*limit, &sample)),
            Self::Custom(_) => {}
        }
    }
}
