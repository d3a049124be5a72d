//! What one instance holds under its lock, and how a reply changes that.

use std::mem::take;

use super::batch::Batch;
use crate::clock::Moment;
use crate::line::{Line, Reply, Report, Shortlist, Survey, View};
use crate::pace::{Brake, Pace};
use crate::store::LineStore;

/// An instance holds this much of a second's admissions in advance.
const LEASED_SECONDS: f64 = 0.1;

#[derive(Clone)]
pub(crate) struct LineSettings {
    pub(crate) room: String,
    pub(crate) pace: Pace,
    pub(crate) store: Option<LineStore>,
}

#[derive(Default)]
pub(super) struct Instance {
    /// The line in this process, while there is no store or it is down.
    pub(super) own_line: Option<Line>,
    /// Since the last survey.
    pub(super) seen: Shortlist,
    pub(super) batch: Batch,
    pub(super) brake: Brake,
    /// Admissions that were taken from the store in advance.
    pub(super) leased: u64,
    pub(super) is_crowded: bool,
    pub(super) issued: u64,
}

impl Instance {
    /// Admissions a second, on the line that this instance is using.
    pub(super) fn rate(&self, settings: &LineSettings) -> f64 {
        let is_cut_off = self.own_line.is_some() && settings.store.is_some();
        self.brake.share() * if is_cut_off { settings.pace.rate_alone() } else { settings.pace.rate }
    }

    pub(super) fn full_lease(&self, settings: &LineSettings) -> u64 {
        (self.rate(settings) * LEASED_SECONDS).ceil() as u64
    }

    /// Fills in what only the instance knows.
    pub(super) fn complete(&self, report: &mut Report, settings: &LineSettings, now: Moment) {
        (report.now, report.issued) = (now, self.issued);
        (report.rate, report.opening) = (self.rate(settings), settings.pace.opening(now));
    }

    pub(super) fn survey(&mut self, settings: &LineSettings) -> Survey {
        Survey { weight: settings.pace.weight(), seen: take(&mut self.seen) }
    }

    /// The next report for the store, with the requests that wait for it.
    pub(super) fn next_batch(&mut self, settings: &LineSettings, is_survey_due: bool, now: Moment) -> Batch {
        let mut batch = take(&mut self.batch);
        let report = &mut batch.report;
        self.complete(report, settings, now);
        self.leased = self.leased.min(self.full_lease(settings));
        match &self.own_line {
            // If the store answers, it must learn who is at the front before it lets anyone in.
            Some(line) => {
                report.rate = self.brake.share() * settings.pace.rate;
                report.survey = Some(Survey { weight: settings.pace.weight(), seen: line.shortlist.clone() });
            }
            None => {
                report.lease = self.full_lease(settings) - self.leased;
                report.survey = (is_survey_due || report.order.is_some()).then(|| self.survey(settings));
            }
        }
        batch
    }

    /// Has this instance's own line answer. If there is none yet, it starts from `view`.
    pub(super) fn exchange_alone(
        &mut self,
        mut report: Report,
        settings: &LineSettings,
        view: &View,
        now: Moment,
    ) -> Reply {
        self.own_line.get_or_insert_with(|| Line::resume(view, now));
        self.complete(&mut report, settings, now);
        self.own_line.get_or_insert_default().exchange(&report, now)
    }

    pub(super) fn hear(&mut self, reply: &Reply) {
        self.leased += reply.leased;
        (self.is_crowded, self.issued) = (reply.is_crowded, self.issued.max(reply.issued));
    }
}
