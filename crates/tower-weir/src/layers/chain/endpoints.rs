//! All the servers that one client calls, and the pressure that they add up to.

use super::endpoint::Endpoint;
use crate::base::atomic::Shared;
use crate::base::clock::{Clock, Moment, Nanos};
use crate::keyed::{KeyLocation, KeyTable, Slots};
use crate::request::chain::Cutoff;

const MAX_ENDPOINTS: usize = 1024;
/// A survey visits every endpoint, so its result is reused for this long.
const SURVEY_EVERY: Nanos = Nanos::from_millis(10);

pub(super) struct Endpoints {
    pub(super) clock: Clock,
    pub(super) table: KeyTable<Slots<Endpoint>>,
    /// A layer that refuses nothing itself must not make a shedder do so.
    pub(super) is_enforced: Shared<bool>,
    /// `NEVER` while no endpoint is overloaded.
    next_survey: Shared<Moment>,
    surveyed: Shared<Cutoff>,
}

impl Endpoints {
    pub(super) fn new() -> Self {
        Self {
            clock: Clock::new(),
            table: KeyTable::new(Some(MAX_ENDPOINTS), Slots::default),
            is_enforced: Shared::default(),
            next_survey: Shared::new(Moment::NEVER),
            surveyed: Shared::default(),
        }
    }

    /// `None` if the table has no room for the endpoint.
    pub(super) fn visit<T>(&self, place: KeyLocation, now: Moment, visit: impl Fn(&mut Endpoint) -> T) -> Option<T> {
        let visited = self.table.update(place, now, |endpoints, key_count| {
            Ok(visit(endpoints.entry(place, key_count, now, Endpoint::default)?))
        });
        visited.ok()
    }

    pub(super) fn note_overload(&self) {
        self.next_survey.change(Moment::NEVER, Moment::ZERO);
    }

    /// The cut-off that over half of the endpoints have reached. They are taken for instances of one service.
    pub(super) fn cutoff(&self) -> Cutoff {
        let due = self.next_survey.get();
        if due == Moment::NEVER || !self.is_enforced.get() {
            return Cutoff::NONE;
        }
        let now = self.clock.now();
        if now >= due && self.next_survey.change(due, now + SURVEY_EVERY) {
            let cutoffs = self.survey(now);
            self.surveyed.set(cutoffs.get(cutoffs.len().saturating_sub(1) / 2).copied().unwrap_or_default());
            // An overload that is noted just now is noted again by the next call.
            if cutoffs.last().is_none_or(|&highest| highest == Cutoff::NONE) {
                self.next_survey.set(Moment::NEVER);
            }
        }
        self.surveyed.get()
    }

    /// The cut-off of each endpoint that was called lately, the lowest first.
    pub(super) fn survey(&self, now: Moment) -> Vec<Cutoff> {
        let mut cutoffs = Vec::new();
        self.table.each(|_, shard, _| cutoffs.extend(shard.values_mut().filter_map(|it| it.cutoff(now))));
        cutoffs.sort_unstable();
        cutoffs
    }
}
