//! The line itself. `store/line.lua` does the same on Redis.

use std::ops::Range;
use std::time::Duration;

use super::exchange::{Grant, Order, Reply, Report, Survey};
use super::place::Place;
use super::shortlist::Shortlist;
use super::view::{GRACE, View};
use crate::clock::Moment;
use crate::notice::Notice;

/// By then, every instance has reported a visitor who was given a place.
const REPORTED_WITHIN: Duration = Duration::from_millis(500);
const UNREPORTED_DECAY_SECONDS: f64 = 0.3;
/// Stands for a crowd that is too large to count.
const CROWD: f64 = 1e15;
/// Keeps rounding from costing a whole token.
const EPSILON: f64 = 1e-6;

#[derive(Debug, Default)]
pub(crate) struct Line {
    updated: Option<Moment>,
    tokens: f64,
    /// How many people the last survey found waiting, less those who have entered since.
    surveyed: f64,
    /// Roughly how many have joined too lately to be in a survey.
    unreported: f64,
    issued: u64,
    front: Option<Place>,
    /// When the line forms, surveys lack its first visitors for a moment.
    front_held_until: Moment,
    opening: Option<Moment>,
    early: Range<u64>,
    notice: Option<Notice>,
    pub(crate) shortlist: Shortlist,
}

impl Line {
    /// Goes on from the last that an instance heard of a line in a store.
    pub(crate) fn resume(view: &View, now: Moment) -> Self {
        let mut line = Self { early: view.early.clone(), notice: view.notice.clone(), ..Self::default() };
        if view.waiting() > 0 {
            // Those at the front get time to show that they are there.
            line.shortlist.see_unlisted(view.front, now + Duration::from_secs(1) + GRACE);
            (line.updated, line.surveyed) = (Some(now), CROWD);
        }
        line
    }

    pub(crate) fn exchange(&mut self, report: &Report, now: Moment) -> Reply {
        self.issued = self.issued.max(report.issued);
        self.refill(report, now);
        match &report.order {
            Some(Order::Close(notice)) => self.notice = Some(notice.clone()),
            Some(Order::Open) => self.notice = None,
            None => {}
        }
        if let Some(Survey { weight, seen }) = &report.survey {
            self.shortlist.merge(seen, now);
            let listed = self.shortlist.listed.len() as f64 * *weight as f64;
            self.surveyed = if self.shortlist.horizon().is_some() { CROWD } else { listed };
        }

        let is_open = report.opening.is_none();
        let entered = self.take(report.called, if is_open { self.tokens } else { 0.0 });
        let passed = self.take(report.newcomers, if is_open { self.spare() } else { 0.0 });
        let leased = self.take(report.lease, if is_open { self.spare() / 2.0 } else { 0.0 });
        let first_number = report.gives_places.then(|| self.join(report.newcomers - passed, report.opening, now));
        let is_crowded = self.spare() < -EPSILON;
        self.surveyed = (self.surveyed - entered as f64).max(0.0);

        let view = report.survey.as_ref().map(|survey| self.view(survey.weight, now));
        Reply { grant: Grant { entered, passed, first_number }, leased, is_crowded, issued: self.issued, view }
    }

    /// The bucket holds a second's admissions, and up to one more second's for visitors who have yet to poll for them.
    fn refill(&mut self, report: &Report, now: Moment) {
        let burst = report.rate.max(1.0);
        // Readings can arrive out of order, and no time may count twice.
        let now = self.updated.map_or(now, |updated| updated.max(now));
        let Some(updated) = self.updated.replace(now) else { return self.tokens = burst };
        let seconds = (now - updated).as_secs_f64();
        self.unreported *= (-seconds / UNREPORTED_DECAY_SECONDS).exp();
        let kept = if report.opening.is_some() { 0.0 } else { burst.min(self.surveyed + self.unreported) };
        self.tokens = (self.tokens + seconds * report.rate).min(burst + kept);
    }

    /// The tokens that nobody in line needs. Newcomers may have them, or a short line would never end.
    fn spare(&self) -> f64 {
        self.tokens - self.surveyed - self.unreported.floor()
    }

    fn take(&mut self, wanted: u64, available: f64) -> u64 {
        let taken = wanted.min((available + EPSILON) as u64);
        self.tokens -= taken as f64;
        taken
    }

    fn join(&mut self, count: u64, opening: Option<Moment>, now: Moment) -> u64 {
        let first = self.issued;
        if count == 0 {
            return first;
        }
        if self.front.is_none() {
            let front = if opening.is_some() { Place::drawn(0) } else { Place::numbered(first) };
            (self.front, self.front_held_until) = (Some(front), now + REPORTED_WITHIN);
        }
        self.issued += count;
        self.unreported += count as f64;
        if opening.is_some() {
            self.early = if opening == self.opening { self.early.start } else { first }..self.issued;
            self.opening = opening;
        }
        first
    }

    fn view(&mut self, weight: u64, now: Moment) -> View {
        let horizon = self.shortlist.horizon();
        if now >= self.front_held_until {
            self.front = self.shortlist.listed.keys().next().copied().into_iter().chain(horizon).min();
        }
        let (horizon, front) = (horizon.unwrap_or(Place::END), self.front.unwrap_or(Place::numbered(self.issued)));
        let known = || self.shortlist.listed.range(..=horizon).map(|(place, _)| *place);
        let turns = ((self.tokens + EPSILON) as u64).div_ceil(weight);
        let called_to = turns.checked_sub(1).map(|last| known().nth(last as usize).unwrap_or(horizon));
        View {
            front,
            cutoff: called_to.map_or(Place(0), |last| Place(last.0 + 1)),
            last_known: known().next_back().unwrap_or(front),
            known: known().count() as u64 * weight,
            issued: self.issued,
            early: self.early.clone(),
            notice: self.notice.clone(),
        }
    }
}
