//! What is left to do for an admitted request: tell it its quota, and correct its cost.

use std::sync::Arc;

use super::headers::Headers;
use super::local::QuotaHold;
use super::reservation::Booking;
use super::tab::Tab;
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
    /// Only on a metered limit. It takes over the booking once the request goes on.
    pub(super) tab: Option<Arc<Tab>>,
    pub(super) _hold: Option<QuotaHold>,
}

impl RatePermit {
    pub(super) fn unbooked(tab: Arc<Tab>) -> Box<Self> {
        Box::new(Self { headers: Headers::new(), booking: None, tab: Some(tab), _hold: None })
    }
}

impl<P: Protocol> Billing<P> {
    pub(super) fn settle(&self, permit: &mut RatePermit, report: &Report<'_, P>) -> Stay {
        if let Some(tab) = permit.tab.as_ref().filter(|tab| tab.counts()) {
            tab.correct(matches!(report.outcome, ReplyOutcome::Refused(_)), |booked| self.cost(report, booked));
            return Stay::ForBody;
        }
        if report.outcome == ReplyOutcome::StatusToCome && permit.booking.is_some() {
            return Stay::ForBody;
        }
        if let Some(booking) = permit.booking.take() {
            let actual = self.cost(report, booking.cost);
            booking.settle(actual);
        }
        Stay::No
    }

    fn cost(&self, report: &Report<'_, P>, booked: u64) -> u64 {
        match (report.outcome, &self.final_cost, &report.reply) {
            (ReplyOutcome::Refused(_), ..) if self.refunds_inner_refusals => 0,
            (ReplyOutcome::Success | ReplyOutcome::Failure(_), Some(cost), Some(reply)) => cost(reply, booked),
            _ => booked,
        }
    }
}
