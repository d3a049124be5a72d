//! What one request has reserved and reported on one metered limit, until it is settled.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http::request::Parts;
use parking_lot::Mutex;

use super::engine::Engine;
use super::headers::Headers;
use super::local::QuotaHold;
use super::remote::Boxed;
use super::reservation::Booking;
use crate::admission::{Common, Mode};
use crate::rate::plan::PlanId;
use crate::request::deadline::Deadline;
use crate::request::key::Key;
use crate::request::protocol::{Flavor, Head, Refusal};
use crate::request::rejection::{Rejection, Respond};

/// Of more bookings than this, the oldest can no longer be refunded.
const MAX_BOOKINGS: usize = 64;

/// A booking, unless the cost passed unrecorded, and the headers that tell of it.
pub(super) type Granted = (Option<Booking>, Headers);
pub(super) type Deciding = Boxed<Result<Granted, Refusal>>;

/// The layer that opened a tab.
pub(super) trait Issuer: Send + Sync {
    fn parts(&self) -> (&Common, &Engine);

    /// Decides on a cost as on a request's own.
    fn decide(&self, tab: &Tab, caller: (Key, PlanId), cost: u64, mode: Mode) -> Deciding;
}

pub(super) struct Tab {
    pub(super) issuer: Arc<dyn Issuer>,
    /// `None` for a request without a key.
    pub(super) caller: Option<(Key, PlanId)>,
    pub(super) deadline: Option<Deadline>,
    flavor: Flavor,
    _hold: Option<QuotaHold>,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    /// False if the limit skips the request, is off, or would have refused it.
    counts: bool,
    is_settled: bool,
    /// Oldest first.
    bookings: VecDeque<Booking>,
    /// What all bookings came to, with those that are no longer kept.
    booked: u64,
    reported: Option<u64>,
    /// What the reply made of the estimate.
    corrected: Option<u64>,
    has_reserved: bool,
    was_refused: bool,
    /// From the latest reservation, for the response.
    headers: Option<Headers>,
    /// Only for a refusal hook.
    head: Option<Arc<Parts>>,
}

impl Tab {
    pub(super) fn new(
        issuer: Arc<dyn Issuer>,
        head: Head<'_>,
        caller: Option<(Key, PlanId)>,
        hold: Option<QuotaHold>,
        counts: bool,
    ) -> Self {
        let kept = (counts && issuer.parts().0.has_hook()).then(|| Arc::new(head.to_parts()));
        let entries = Mutex::new(Entries { counts, head: kept, ..Entries::default() });
        Self { issuer, caller, deadline: head.deadline(), flavor: Flavor::of(head.headers()), _hold: hold, entries }
    }

    pub(super) fn counts(&self) -> bool {
        self.entries.lock().counts
    }

    pub(super) fn report(&self, total: impl FnOnce(u64) -> u64) {
        let mut entries = self.entries.lock();
        entries.reported = Some(total(entries.reported.unwrap_or(0)));
    }

    /// Takes over what the layer booked for the request.
    pub(super) fn open_with(&self, booking: Booking) {
        self.entries.lock().keep(booking);
    }

    pub(super) fn note_reserved(&self, (booking, headers): Granted) {
        let mut entries = self.entries.lock();
        (entries.has_reserved, entries.headers) = (true, Some(headers));
        booking.into_iter().for_each(|booking| entries.keep(booking));
    }

    /// This limit or another has refused a reservation.
    pub(super) fn note_refused(&self) {
        self.entries.lock().was_refused = true;
    }

    /// Counts and announces a refusal as the layer does. In shadow it gives `None`.
    pub(super) fn refuse(self: &Arc<Self>, mut refusal: Refusal, mode: Mode) -> Option<Rejection> {
        let (common, head) = (self.issuer.parts().0, self.entries.lock().head.clone());
        let head = head.as_deref().map(Head::from);
        common.refused_keys.note(mode == Mode::Shadow, || self.caller.map(|(key, _)| key).filter(|key| !key.is_none()));
        if mode == Mode::Shadow {
            common.would_refuse(refusal, head);
            // The request would have ended here, so what it goes on to use is not counted.
            self.settle_at(|entries| {
                entries.counts = false;
                entries.reported.unwrap_or(if entries.has_reserved { entries.booked } else { 0 })
            });
            return None;
        }
        self.entries.lock().headers = Some(std::mem::take(&mut refusal.headers));
        Some(common.reject(&mut refusal, head).answered_by(self.clone()))
    }

    /// Lets the reply correct the estimate. One that passes on a refusal of the first reservation costs nothing.
    pub(super) fn correct(&self, is_refusal: bool, correct: impl FnOnce(u64) -> u64) {
        let (booked, is_free) = {
            let entries = self.entries.lock();
            (entries.booked, is_refusal && entries.was_refused && !entries.has_reserved)
        };
        // The user's closure runs outside the lock.
        let corrected = if is_free { 0 } else { correct(booked) };
        self.entries.lock().corrected = Some(corrected).filter(|&cost| cost != booked);
    }

    pub(super) fn take_headers(&self) -> Option<Headers> {
        self.entries.lock().headers.as_mut().map(std::mem::take)
    }

    pub(super) fn settle(&self) {
        self.settle_at(|entries| entries.reported.or(entries.corrected).unwrap_or(entries.booked));
    }

    fn settle_at(&self, actual: impl FnOnce(&mut Entries) -> u64) {
        let mut entries = self.entries.lock();
        if !entries.counts || std::mem::replace(&mut entries.is_settled, true) {
            return;
        }
        let (actual, booked) = (actual(&mut entries), entries.booked);
        let (mut bookings, _head) = (std::mem::take(&mut entries.bookings), entries.head.take());
        drop(entries);
        if let Some(more) = actual.checked_sub(booked) {
            match (bookings.pop_back(), self.caller) {
                (Some(latest), _) => {
                    let cost = latest.cost.saturating_add(more);
                    latest.settle(cost);
                }
                (None, Some((key, plan))) if more > 0 => self.issuer.parts().1.charge(&key, plan, more),
                (None, _) => {}
            }
            return;
        }
        // The newest first, since an older one may be in a window that has closed.
        let mut unused = booked - actual;
        for booking in bookings.into_iter().rev() {
            let kept = booking.cost.saturating_sub(unused);
            unused -= booking.cost - kept;
            booking.settle(kept);
        }
    }
}

impl Entries {
    fn keep(&mut self, booking: Booking) {
        if self.is_settled {
            return;
        }
        if self.bookings.len() == MAX_BOOKINGS {
            self.bookings.pop_front();
        }
        self.booked = self.booked.saturating_add(booking.cost);
        self.bookings.push_back(booking);
    }
}

impl Respond for Tab {
    fn respond(&self, rejection: Rejection) -> Response<Bytes> {
        self.issuer.parts().0.respond(rejection, self.take_headers().unwrap_or_default(), self.flavor)
    }
}
