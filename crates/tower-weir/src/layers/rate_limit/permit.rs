//! What is left to do for an admitted request: tell it its quota, and correct its cost.

use std::sync::Arc;

use http::HeaderMap;

use super::headers::{self, Headers};
use super::reservation::Booking;
use crate::admission::{Permit, Stay};
use crate::request::protocol::{Protocol, ReplyOutcome, Report};

pub(super) type FinalCost<P> = Box<dyn Fn(&<P as Protocol>::Reply<'_>, u64) -> u64 + Send + Sync>;

/// How a reply changes what its request cost.
pub(super) struct Billing<P: Protocol> {
    pub(super) final_cost: Option<FinalCost<P>>,
    pub(super) refunds_inner_refusals: bool,
}

#[allow(missing_debug_implementations, reason = "only sealed traits can name it")]
pub struct RatePermit<P: Protocol> {
    pub(super) headers: Headers,
    pub(super) bill: Option<(Booking, Arc<Billing<P>>)>,
}

impl<P: Protocol> Permit<P> for RatePermit<P> {
    fn decorate(&mut self, response: &mut HeaderMap) {
        if !self.headers.is_empty() {
            headers::merge(std::mem::take(&mut self.headers), response);
        }
    }

    fn hear(&mut self, report: &Report<'_, P>) -> Stay {
        if report.outcome == ReplyOutcome::StatusToCome && self.bill.is_some() {
            return Stay::ForBody;
        }
        if let Some((booking, billing)) = self.bill.take() {
            let actual = match (report.outcome, &billing.final_cost, &report.reply) {
                (ReplyOutcome::Refused(_), ..) if billing.refunds_inner_refusals => 0,
                (ReplyOutcome::Success | ReplyOutcome::Failure, Some(final_cost), Some(reply)) => {
                    final_cost(reply, booking.cost)
                }
                _ => booking.cost,
            };
            booking.settle(actual);
        }
        Stay::No
    }
}
