//! Reads what a queue needs to know of a request: its priority and its deadline.

use crate::base::clock::{Clock, Moment};
use crate::request::chain::Context;
use crate::request::deadline::Deadline;
use crate::request::priority::Priority;
use crate::request::protocol::{HeadFn, Protocol};

pub(crate) struct Urgency<P: Protocol> {
    pub(crate) priority: Option<HeadFn<P, Priority>>,
    pub(crate) deadline: Option<HeadFn<P, Option<Deadline>>>,
}

impl<P: Protocol> Urgency<P> {
    pub(crate) fn new() -> Self {
        Self { priority: None, deadline: None }
    }

    pub(crate) fn priority(&self, head: &P::Head<'_>) -> Priority {
        match (P::as_http(head), &self.priority) {
            (Some(head), _) if head.is_guaranteed() => Priority::CRITICAL,
            (Some(head), Some(_)) if head.extensions().get().is_some_and(Context::is_inherited) => head.priority(),
            (_, Some(priority)) => priority(head),
            (head, None) => head.map(|head| head.priority()).unwrap_or_default(),
        }
    }

    pub(crate) fn is_invited(head: &P::Head<'_>) -> bool {
        let context = P::as_http(head).and_then(|head| head.extensions().get::<Context>());
        context.is_some_and(|context| context.notes().is_invited)
    }

    /// It does not call the user's closure.
    #[inline(always)]
    pub(crate) fn surely_has_no_deadline(&self, head: &P::Head<'_>) -> bool {
        self.deadline.is_none() && P::as_http(head).is_none_or(|head| head.deadline().is_none())
    }

    #[inline(always)]
    pub(crate) fn deadline(&self, head: &P::Head<'_>, clock: &Clock) -> Option<Moment> {
        let deadline = match &self.deadline {
            Some(deadline) => deadline(head),
            None => P::as_http(head)?.deadline(),
        };
        Some(clock.moment(deadline?.instant()))
    }
}
