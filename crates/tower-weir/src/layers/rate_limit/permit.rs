//! What is left to do for an admitted request: tell it its quota, and correct its cost.

use super::headers::Headers;
use super::reservation::Booking;
use crate::admission::Stay;
use crate::request::protocol::{Protocol, ReplyOutcome, Report};

pub(super) type FinalCost<P> = Box<dyn Fn(&<P as Protocol>::Reply<'_>, u64) -> u64 + Send + Sync>;

/// How a reply changes what its request cost.
pub(super) struct Billing<P: Protocol> {
    pub(super) final_cost: Option<FinalCost<P>>,
    pub(super) refunds_inner_refusals: bool,
}

pub struct RatePermit {
    pub(super) headers: Headers,
    pub(super) booking: Option<Booking>,
}

impl<P: Protocol> Billing<P> {
    pub(super) fn settle(&self, booking: &mut Option<Booking>, report: &Report<'_, P>) -> Stay {
        if report.outcome == ReplyOutcome::StatusToCome && booking.is_some() {
            return Stay::ForBody;
        }
        if let Some(booking) = booking.take() {
            let actual = match (report.outcome, &self.final_cost, &report.reply) {
                (ReplyOutcome::Refused(_), ..) if self.refunds_inner_refusals => 0,
                (ReplyOutcome::Success | ReplyOutcome::Failure(_), Some(cost), Some(reply)) => {
                    cost(reply, booking.cost)
                }
                _ => booking.cost,
            };
            booking.settle(actual);
        }
        Stay::No
    }
}
