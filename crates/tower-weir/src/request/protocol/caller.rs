//! What a request shows of its caller's part in a failure or a delay.

use std::time::Duration;

use http::Method;

use super::upload::Watch;
use super::{Blame, Head, ReplyOutcome, grpc};
use crate::base::clock::Nanos;

/// A backend that misses a shorter deadline than this has not failed, unless the layer knows better what is slow.
pub(crate) const FAIR_TIME: Nanos = Nanos::from_millis(100);

#[derive(Default)]
pub(crate) struct Caller {
    upload: Option<Box<Watch>>,
    is_hurried: bool,
    /// A reply to HEAD has no body, and so no trailers.
    pub(crate) forgoes_body: bool,
}

impl Caller {
    /// The caller is in a hurry if its `grpc-timeout` is below `fair_time`.
    #[inline(always)]
    pub(crate) fn of(head: &Head<'_>, fair_time: Nanos) -> Self {
        let is_short = |timeout: Duration| Nanos::from(timeout) < fair_time;
        let is_hurried = !head.headers().is_empty() && grpc::timeout(head.headers()).is_some_and(is_short);
        Self { is_hurried, ..Self::whatever_its_deadline(head) }
    }

    #[inline(always)]
    pub(crate) fn whatever_its_deadline(head: &Head<'_>) -> Self {
        Self { upload: Watch::begin(head.extensions()), is_hurried: false, forgoes_body: head.method() == Method::HEAD }
    }

    /// How long the backend has had to wait for the request's body.
    #[inline]
    pub(crate) fn delay(&self) -> Nanos {
        self.upload.as_ref().map_or(Nanos::ZERO, |upload| upload.waited().into())
    }

    /// Moves the blame to the caller, where the request shows that it belongs there.
    #[inline]
    pub(crate) fn review(&self, outcome: ReplyOutcome) -> ReplyOutcome {
        if let ReplyOutcome::Failure(blame) = outcome { ReplyOutcome::Failure(self.reassign(blame)) } else { outcome }
    }

    #[cold]
    fn reassign(&self, blame: Blame) -> Blame {
        match (blame, &self.upload) {
            (_, Some(upload)) if upload.is_broken() => Blame::Upload,
            (Blame::Timeout | Blame::Deadline, Some(upload)) if upload.took_most_of_the_time() => Blame::Upload,
            (Blame::Deadline, _) if self.is_hurried => Blame::Hurry,
            _ => blame,
        }
    }
}
