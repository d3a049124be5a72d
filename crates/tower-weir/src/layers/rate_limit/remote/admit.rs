//! The layer's decision when there is a store.

use std::sync::Arc;

use tokio::time::Instant;

use super::Remote;
use super::acquire_future::Begun;
use super::decide::{Decided, Ruling};
use crate::admission::{Mode, Verdict};
use crate::base::clock::Nanos;
use crate::layers::rate_limit::RateLimiter;
use crate::layers::rate_limit::headers::{self, Headers};
use crate::layers::rate_limit::layer::{Options, State};
use crate::layers::rate_limit::permit::RatePermit;
use crate::layers::rate_limit::waiting::{WaitingPlace, WaitingRoom};
use crate::rate::plan::Ask;
use crate::request::deadline::Deadline;
use crate::request::key::Key;
use crate::request::protocol::{Protocol, Refusal};
use crate::request::rejection::Reason;

/// All that it takes to decide on one request after `call` has returned.
struct Applicant {
    limiter: RateLimiter,
    remote: Arc<Remote>,
    room: Arc<WaitingRoom>,
    options: Options,
    key: Key,
    ask: Ask,
    deadline: Option<Deadline>,
    mode: Mode,
    tells_quota: bool,
}

impl<P: Protocol> State<P> {
    /// Out of line, so that the path in memory stays as small as it is without it.
    #[inline(never)]
    pub(in crate::layers::rate_limit) fn admit_by_store(
        &self,
        remote: &Arc<Remote>,
        head: &P::Head<'_>,
        key: Key,
        ask: Ask,
        mode: Mode,
    ) -> Verdict<RatePermit> {
        let http = P::as_http(head);
        let applicant = Applicant {
            limiter: RateLimiter { engine: self.limiter.engine.clone(), plan: ask.plan },
            remote: remote.clone(),
            room: self.waiting.clone(),
            options: self.options,
            key,
            ask,
            deadline: http.filter(|_| ask.waits).and_then(|head| head.deadline()),
            mode,
            tells_quota: mode == Mode::Enforce && http.is_some(),
        };
        match Begun::new(applicant.admit()) {
            Begun::Ready(decided) => decided.map_or_else(Verdict::No, Verdict::Go),
            Begun::Pending(deciding) => Verdict::Wait(deciding),
        }
    }
}

impl Applicant {
    async fn admit(self) -> Result<Option<RatePermit>, Refusal> {
        let (mut ask, mut place) = (self.ask, None);
        let Decided { ruling, status, now } = loop {
            let decided = self.limiter.decide(&self.remote, &self.key, ask, self.tells_quota).await;
            // Only a request that does not fit now takes a place, and it books a later time only once it has one.
            if let (Ruling::Refused(Reason::RateExceeded, Some(wait)), None) = (&decided.ruling, &place)
                && let Some((entered, max_wait)) = self.enter(*wait)
            {
                (place, ask.max_wait) = (Some(entered), max_wait);
            } else {
                break decided;
            }
        };
        let render = |is_wanted: bool, retry_after: Option<Nanos>| match self.tells_quota && is_wanted {
            true => {
                let (name, legacy) = (self.limiter.engine.name.as_str(), self.options.legacy_headers);
                headers::render(name, &status, retry_after.map(Into::into), legacy, now)
            }
            false => Headers::new(),
        };
        match ruling {
            Ruling::Unrecorded => Ok(None),
            Ruling::Refused(reason, retry_after) => {
                let headers = render(matches!(reason, Reason::RateExceeded | Reason::CostTooHigh), retry_after);
                Err(Refusal { retry_after, headers, ..reason.into() })
            }
            Ruling::Booked(booking, _) => {
                let headers = render(self.options.headers_on_admitted, None);
                let booking = match place.filter(|_| self.mode == Mode::Enforce) {
                    Some(place) => place.hold(booking.wait()).await,
                    None => Some(booking),
                };
                Ok(Some(RatePermit { headers, booking }))
            }
        }
    }

    /// A place and the longest wait, if the request has the time to wait this long.
    fn enter(&self, wait: Nanos) -> Option<(WaitingPlace, Nanos)> {
        let time_left = self.deadline.map_or(Nanos::CENTURY, |end| end.instant().duration_since(Instant::now()).into());
        let max_wait = Some(self.options.max_wait.min(time_left)).filter(|&most| self.ask.waits && wait <= most)?;
        Some((self.room.enter(self.options.max_waiting)?, max_wait))
    }
}
