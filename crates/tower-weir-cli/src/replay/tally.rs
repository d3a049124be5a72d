//! Counts what the layers decide.

use std::collections::BTreeMap;

use http::Request;
use tower_weir::{AnyLayer, Reason, key};
use tower_weir_policy::survey::{Event, SurveyedLayer};

use super::coverage::Coverage;
use super::needs::{active_key, first_to_name_callers};
use super::roster::{Caller, Counts, MAX_CALLERS, Roster};
use super::timeline::Timeline;
use crate::record::{Moment, Record};
use crate::report::{Callers, LayerReport, Step};
use crate::words::printable;

/// One request's way through the stack.
pub(super) struct Trip {
    arrival: Moment,
    /// By layer.
    pub(super) passes: Vec<Pass>,
    caller: Option<Caller>,
}

#[derive(Clone, Copy)]
pub(super) struct Pass {
    /// As the layer's key has it. For a layer without a key, it is the stack's caller.
    pub(super) caller: Option<Caller>,
    /// Whether the policy gives this caller other quotas than the plan's, or none.
    pub(super) has_own_quotas: bool,
    pub(super) refusal: Option<Event>,
}

struct LayerTally<'a> {
    surveyed: &'a SurveyedLayer,
    /// Its place among the rosters.
    roster: usize,
    has_overrides: bool,
    counts: Counts,
    requests: u64,
    refused: u64,
    would_refuse: u64,
    reasons: BTreeMap<&'static str, u64>,
    refused_by_step: Vec<u64>,
    refusals_span: Option<(Moment, Moment)>,
}

pub(super) struct Tally<'a> {
    timeline: Timeline,
    /// The first tells the stack's callers apart. Each further key has its own.
    rosters: Vec<Roster>,
    layers: Vec<LayerTally<'a>>,
    counts: Counts,
    pub(super) steps: Vec<Step>,
}

impl<'a> Tally<'a> {
    /// A caller is what the first key that names one says, or else an address.
    pub(super) fn new(layers: &[&'a SurveyedLayer], timeline: Timeline) -> Self {
        let key_of = |layer: &SurveyedLayer| active_key(layer).cloned();
        let first = first_to_name_callers(layers);
        let mut rosters =
            vec![Roster::new(first.and_then(|it| key_of(layers[it])).unwrap_or_else(|| key::address().into()))];
        let tally = |(place, &surveyed): (usize, &&'a SurveyedLayer)| LayerTally {
            surveyed,
            roster: key_of(surveyed).filter(|_| Some(place) != first).map_or(0, |source| {
                rosters.push(Roster::new(source));
                rosters.len() - 1
            }),
            has_overrides: ["allow", "deny", "quotas_for"].iter().any(|setting| surveyed.setting(setting).is_some()),
            counts: Counts::default(),
            requests: 0,
            refused: 0,
            would_refuse: 0,
            reasons: BTreeMap::new(),
            refused_by_step: vec![0; timeline.steps],
            refusals_span: None,
        };
        let layers = layers.iter().enumerate().map(tally).collect();
        let step = |step| Step { start: timeline.start_of(step).timestamp(), requests: 0, refused: 0, would_refuse: 0 };
        Self { timeline, rosters, layers, counts: Counts::default(), steps: (0..timeline.steps).map(step).collect() }
    }

    pub(super) fn begin(&mut self, arrival: Moment, request: &Request<()>, record: Record<'_>) -> Trip {
        let of_stack = self.rosters[0].identify(request, record);
        let pass = |layer: &LayerTally<'_>| {
            let found = if layer.roster == 0 { of_stack } else { self.rosters[layer.roster].identify(request, record) };
            let has_own_quotas = match (layer.surveyed.layer(), found) {
                (AnyLayer::RateLimit(limit), Some(caller)) if layer.has_overrides => {
                    let key = self.rosters[layer.roster].key(caller);
                    !limit.limiter().status(key).iter().map(|status| status.quota).eq(limit.limiter().quotas())
                }
                _ => false,
            };
            Pass { caller: found, has_own_quotas, refusal: None }
        };
        Trip { arrival, passes: self.layers.iter().map(pass).collect(), caller: of_stack }
    }

    pub(super) fn end(&mut self, Trip { arrival, passes, caller }: &Trip) {
        let step = self.timeline.step_of(*arrival);
        let (mut is_refused, mut would_be) = (false, false);
        for (layer, pass) in self.layers.iter_mut().zip(passes) {
            layer.requests += 1;
            pass.caller.into_iter().for_each(|caller| layer.counts.add(caller, pass.refusal.is_some()));
            match pass.refusal {
                Some(Event::Refused(reason)) => {
                    (layer.refused, is_refused) = (layer.refused + 1, true);
                    layer.note(reason, step, *arrival);
                    // A call that timed out has been through the inner layers.
                    if reason != Reason::TimedOut {
                        break;
                    }
                }
                Some(Event::WouldRefuse(reason)) => {
                    (layer.would_refuse, would_be) = (layer.would_refuse + 1, true);
                    layer.note(reason, step, *arrival);
                }
                _ => {}
            }
        }
        let step = &mut self.steps[step];
        step.requests += 1;
        step.refused += u64::from(is_refused);
        step.would_refuse += u64::from(would_be && !is_refused);
        caller.iter().for_each(|caller| self.counts.add(*caller, is_refused || would_be));
    }

    pub(super) fn callers(&self) -> Option<Callers> {
        self.counts.callers()
    }

    pub(super) fn most_callers(&self) -> usize {
        self.rosters.iter().map(Roster::len).max().unwrap_or(0)
    }

    pub(super) fn has_left_callers_out(&self) -> bool {
        self.most_callers() == MAX_CALLERS
    }

    /// It has no suggestions yet.
    pub(super) fn report(&self, place: usize, coverage: Coverage) -> LayerReport {
        let layer = &self.layers[place];
        let (any, stats) = (layer.surveyed.layer(), layer.surveyed.layer().stats());
        LayerReport {
            name: any.name().to_owned(),
            kind: if matches!(any, AnyLayer::Custom(_)) { "waiting_room" } else { any.kind() },
            settings: layer.surveyed.words().iter().map(|phrase| printable(phrase)).collect(),
            rehearsed: coverage.is_rehearsed,
            caveat: coverage.caveat,
            requests: layer.requests,
            refused: layer.refused,
            would_refuse: layer.would_refuse,
            reasons: layer.reasons.clone(),
            first_refusal: layer.refusals_span.map(|(first, _)| first.timestamp()),
            last_refusal: layer.refusals_span.map(|(_, last)| last.timestamp()),
            refused_by_step: layer.refused_by_step.clone(),
            waited: stats.waited,
            mean_wait_seconds: stats.wait_time.as_secs_f64() / stats.waited.max(1) as f64,
            callers: layer.counts.callers().filter(|_| coverage.is_rehearsed),
            most_refused: self.rosters[layer.roster].most_refused(&layer.counts),
            suggestions: Vec::new(),
        }
    }
}

impl LayerTally<'_> {
    fn note(&mut self, reason: Reason, step: usize, at: Moment) {
        *self.reasons.entry(reason.as_str()).or_default() += 1;
        self.refused_by_step[step] += 1;
        self.refusals_span = Some(self.refusals_span.map_or((at, at), |(first, last)| (first.min(at), last.max(at))));
    }
}
