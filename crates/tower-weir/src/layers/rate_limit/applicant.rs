//! A request that takes more than a count: it may wait, be told its quota, be billed, or be refused.

use std::sync::Arc;

use tokio::time::Instant;

use super::engine::Engine;
use super::headers::{self, Headers, LegacyReset};
use super::local::QuotaHold;
use super::permit::RatePermit;
use super::remote::{Begun, Decided, Remote};
use super::reservation::Booking;
use super::tab::Tab;
use super::waiting::{Waiters, WaitingPlace};
use crate::admission::{Mode, Verdict};
use crate::base::clock::{Moment, Nanos};
use crate::rate::plan::{Ask, Decision};
use crate::request::deadline::Deadline;
use crate::request::key::Key;
use crate::request::protocol::Refusal;
use crate::request::rejection::Reason;

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) max_wait: Nanos,
    pub(super) max_waiting: usize,
    pub(super) headers_on_admitted: bool,
    pub(super) legacy_headers: Option<LegacyReset>,
}

/// All that it takes to decide on one request, also after `call` has returned.
pub(super) struct Applicant {
    pub(super) key: Key,
    pub(super) ask: Ask,
    pub(super) deadline: Option<Deadline>,
    pub(super) options: Options,
    pub(super) mode: Mode,
    pub(super) tells_quota: bool,
    pub(super) is_billed: bool,
    pub(super) tab: Option<Arc<Tab>>,
    pub(super) hold: Option<QuotaHold>,
}

impl Applicant {
    pub(super) fn in_memory(
        mut self,
        engine: &Arc<Engine>,
        waiters: &Arc<Waiters>,
        now: Moment,
    ) -> Verdict<Box<RatePermit>> {
        let wants_status = self.tells_quota && self.options.headers_on_admitted;
        let mut decided = engine.decide(&self.key, self.ask, now, wants_status);
        let place = self.take_place(waiters, &decided);
        if place.is_some() {
            decided = engine.decide(&self.key, self.ask, now, wants_status);
        }
        match self.conclude(engine, decided, place) {
            Ok((permit, None)) => Verdict::Go(permit),
            Ok((permit, Some(place))) => Verdict::Wait(Box::pin(hold(permit, place))),
            Err(refusal) => Verdict::No(refusal),
        }
    }

    pub(super) fn in_store(
        mut self,
        engine: Arc<Engine>,
        remote: Arc<Remote>,
        waiters: Arc<Waiters>,
    ) -> Verdict<Box<RatePermit>> {
        let deciding = Begun::new(async move {
            let mut decided = remote.book(&self.key, self.ask, self.tells_quota).await;
            let place = self.take_place(&waiters, &decided);
            if place.is_some() {
                decided = remote.book(&self.key, self.ask, self.tells_quota).await;
            }
            match self.conclude(&engine, decided, place)? {
                (permit, None) => Ok(permit),
                (permit, Some(place)) => hold(permit, place).await,
            }
        });
        match deciding {
            Begun::Ready(decided) => decided.map_or_else(Verdict::No, Verdict::Go),
            Begun::Pending(deciding) => Verdict::Wait(deciding),
        }
    }

    /// Only a request that does not fit now takes a place, and it may book a later time only once it has one.
    fn take_place(&mut self, waiters: &Arc<Waiters>, decided: &Decided) -> Option<WaitingPlace> {
        let (Decision::NotBefore(at), true) = (decided.decision, self.ask.waits) else { return None };
        let time_left = self.deadline.map_or(Nanos::CENTURY, |end| end.instant().duration_since(Instant::now()).into());
        self.ask.max_wait = Some(self.options.max_wait.min(time_left)).filter(|&most| at - decided.now <= most)?;
        waiters.enter(self.options.max_waiting)
    }

    /// The permit, and the place in which to wait for it.
    fn conclude(
        &self,
        engine: &Arc<Engine>,
        mut decided: Decided,
        place: Option<WaitingPlace>,
    ) -> Result<(Option<Box<RatePermit>>, Option<WaitingPlace>), Refusal> {
        let (status, now) = (decided.details.status.take(), decided.now);
        let render = |retry_after: Option<Nanos>| {
            let status = status.unwrap_or_else(|| engine.memory.status(&self.key, self.ask.plan, now));
            headers::render(
                engine.name.as_str(),
                &status,
                retry_after.map(Into::into),
                self.options.legacy_headers,
                now,
            )
        };
        if let Some(mut refusal) = engine.refusal(&self.key, self.ask.plan, &decided) {
            if self.tells_quota && matches!(refusal.reason, Reason::RateExceeded | Reason::CostTooHigh) {
                refusal.headers = render(refusal.retry_after);
            }
            return Err(refusal);
        }
        let (place, tells) =
            (place.filter(|_| self.mode == Mode::Enforce), self.tells_quota && self.options.headers_on_admitted);
        let keeps_booking = self.is_billed || place.is_some();
        if !matches!(decided.decision, Decision::Booked(_)) || !(tells || keeps_booking) {
            return Ok((self.tab.clone().map(RatePermit::unbooked), None));
        }
        let headers = if tells { render(None) } else { Headers::new() };
        let booking = keeps_booking.then(|| Booking::new(engine, &self.key, self.ask, decided));
        Ok((Some(Box::new(RatePermit { headers, booking, tab: self.tab.clone(), _hold: self.hold.clone() })), place))
    }
}

/// The wait is made at once, so that dropping the future unpolled cancels the booking.
fn hold(
    mut permit: Option<Box<RatePermit>>,
    place: WaitingPlace,
) -> impl Future<Output = Result<Option<Box<RatePermit>>, Refusal>> {
    let wait = permit.as_mut().and_then(|permit| permit.booking.take()).map(|booking| place.hold(booking.wait()));
    async move {
        if let Some((permit, wait)) = permit.as_mut().zip(wait) {
            permit.booking = wait.await;
        }
        Ok(permit)
    }
}
