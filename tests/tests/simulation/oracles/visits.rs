//! The history of one level, as a list of the requests that came to it.

use std::collections::BTreeMap;
use std::time::Duration;

use tower_weir::Enforcement;

use crate::caller::Script;
use crate::history::{Answer, Event, History, Step, When};
use crate::settings::Settings;

/// One request's time on one side of a tap.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stay {
    pub(crate) began: When,
    pub(crate) ended: When,
    /// `None` if it was abandoned.
    pub(crate) answer: Option<Answer>,
    pub(crate) body_ended: When,
}

#[derive(Debug)]
pub(crate) struct Visit {
    pub(crate) script: Script,
    pub(crate) outside: Stay,
    /// `None` unless the layer let it through.
    pub(crate) inside: Option<Stay>,
}

impl Visit {
    /// The layer made its decision between the request's arrival and this.
    pub(crate) fn decided_by(&self) -> When {
        self.inside.map_or(self.outside.ended, |inside| inside.began)
    }
}

pub(crate) struct Level<'a> {
    pub(crate) history: &'a History,
    pub(crate) index: usize,
    /// In order of arrival.
    pub(crate) visits: Vec<Visit>,
    pub(crate) settings: Vec<(When, &'a Settings)>,
    /// Whether the service inside is ever not ready.
    pub(crate) may_be_kept_waiting: bool,
    jumps: Vec<(When, Duration)>,
}

fn stays(history: &History, at: usize) -> BTreeMap<usize, Stay> {
    let mut steps = BTreeMap::<usize, Vec<_>>::new();
    for (when, event) in &history.events {
        if let Event::Request { id, level, step } = *event
            && level == at
        {
            steps.entry(id).or_default().push((*when, step));
        }
    }
    let stay = |id, steps: &[(When, Step)]| match *steps {
        [(began, Step::Arrived), (ended, Step::Abandoned)] => Stay { began, ended, answer: None, body_ended: ended },
        [(began, Step::Arrived), (ended, Step::Answered(answer)), (body_ended, Step::BodyEnded)] => {
            Stay { began, ended, answer: Some(answer), body_ended }
        }
        _ => panic!("request {id} did not come to level {at} once and leave once: {steps:?}"),
    };
    steps.into_iter().map(|(id, steps)| (id, stay(id, &steps))).collect()
}

impl<'a> Level<'a> {
    pub(crate) fn read(history: &'a History, index: usize, may_be_kept_waiting: bool) -> Self {
        let insides = stays(history, index + 1);
        let visit = |(id, outside)| Visit { script: history.requests[id], outside, inside: insides.get(&id).copied() };
        let mut visits: Vec<_> = stays(history, index).into_iter().map(visit).collect();
        visits.sort_by_key(|visit| visit.outside.began);
        let (mut settings, mut jumps) = (Vec::new(), Vec::new());
        for (when, event) in &history.events {
            match event {
                Event::Set { level, settings: set } if *level == index => settings.push((*when, &**set)),
                Event::Jumped(time) => jumps.push((*when, *time)),
                _ => {}
            }
        }
        Self { history, index, visits, settings, may_be_kept_waiting, jumps }
    }

    pub(crate) fn settings_between(&self, from: When, to: When) -> impl Iterator<Item = &'a Settings> {
        let count_before = |moment| self.settings.partition_point(|(when, _)| *when < moment);
        self.settings[count_before(from) - 1..count_before(to)].iter().map(|(_, settings)| *settings)
    }

    pub(crate) fn settings_at(&self, when: When) -> &'a Settings {
        self.settings_between(when, when).next().expect("settings come before requests")
    }

    /// Every setting that the decision on a request can have been made under.
    pub(crate) fn settings_for(&self, visit: &Visit) -> impl Iterator<Item = &'a Settings> {
        self.settings_between(visit.outside.began, visit.decided_by())
    }

    /// The requests that the layer let through while it was enforcing.
    pub(crate) fn admitted(&self) -> impl Iterator<Item = (&Visit, Stay)> {
        let was_enforced = |visit| self.settings_for(visit).all(|set| set.enforcement == Enforcement::Enforce);
        self.visits.iter().filter_map(move |visit| Some((visit, visit.inside.filter(|_| was_enforced(visit))?)))
    }

    /// The budget that a request draws on.
    pub(crate) fn key_of(&self, visit: &Visit) -> Option<u64> {
        visit.script.key.filter(|_| self.settings_at(visit.outside.began).max_keys.is_some())
    }

    /// How much of the time between two moments passed in jumps, during which no timer could fire.
    pub(crate) fn jumped_between(&self, from: Duration, to: Duration) -> Duration {
        let overlap = |(when, time): &(When, Duration)| when.time.min(to).saturating_sub((when.time - *time).max(from));
        self.jumps.iter().map(overlap).sum()
    }
}
