//! Suggests the quotas that would leave nearly all callers untouched.
//!
//! During the replay it notes each request that a rate limit is asked about. Afterwards it goes through them caller by
//! caller, and finds the least count at which the limit's own algorithm admits all of a caller's requests.

mod history;
mod neediest;
mod resize;

use std::time::{Duration, SystemTime};

use tower_weir::{AnyLayer, Quota};
use tower_weir_policy::survey::SurveyedLayer;

use self::history::History;
use self::neediest::Neediest;
use super::needs::{METERED, Needs};
use super::tally::Pass;
use crate::failure::Outcome;
use crate::field::{FieldId, Meaning};
use crate::progress::Progress;
use crate::record::Record;
use crate::report::Suggestion;
use crate::sorter::Sorter;

/// The share of callers to leave untouched, and for how many callers one may be touched.
const GOALS: [(f64, usize); 2] = [(99.0, 100), (99.9, 1000)];
const DEFAULT_PLAN: &str = "default";

/// One plan of one rate limit.
struct Plan {
    layer: usize,
    name: String,
    quotas: Vec<Quota>,
}

/// How to read what a request asks of one rate limit.
struct Limit {
    is_keyed: bool,
    plan: Option<FieldId>,
    estimate: Option<FieldId>,
    /// For a request that has none.
    usual_estimate: u64,
    /// The first that a request has is what it costs in the end.
    costs: Vec<FieldId>,
    /// Its places among all the plans. The first is the default.
    plans: std::ops::Range<usize>,
}

pub(super) struct Demand {
    /// By layer.
    limits: Vec<Option<Limit>>,
    plans: Vec<Plan>,
    /// By plan and caller, and so in order of time for each.
    requests: Sorter,
    count: u64,
}

impl Demand {
    pub(super) fn new(layers: &[&SurveyedLayer], needs: &Needs) -> Self {
        let mut plans = Vec::<Plan>::new();
        let limit = |(place, layer): (usize, &&SurveyedLayer)| {
            let AnyLayer::RateLimit(limit) = layer.layer() else { return None };
            let first = plans.len();
            for name in
                [DEFAULT_PLAN].into_iter().chain(layer.setting("plan").unwrap_or_default().iter().map(String::as_str))
            {
                let is_new = plans[first..].iter().all(|plan| plan.name != name);
                let plan = limit.limiter().plan(name).filter(|_| is_new);
                plans.extend(plan.map(|plan| Plan { layer: place, name: name.to_owned(), quotas: plan.quotas() }));
            }
            let metered = layer.setting(METERED).and(needs.find(METERED, &Meaning::Cost));
            let [last, estimate] =
                ["final_cost", "cost"].map(|setting| needs.of_setting(layer, setting, &Meaning::Cost));
            Some(Limit {
                is_keyed: layer.key().is_some(),
                plan: needs.of_setting(layer, "plan_fn", &Meaning::Plan),
                estimate,
                usual_estimate: (estimate.is_some() || layer.setting(METERED).is_none()).into(),
                costs: [metered, last].into_iter().flatten().collect(),
                plans: first..plans.len(),
            })
        };
        let limits = layers.iter().enumerate().map(limit).collect();
        Self { limits, plans, requests: Sorter::default(), count: 0 }
    }

    /// A request has reached the layer, `elapsed` after the replay's start.
    pub(super) fn note(&mut self, layer: usize, pass: Pass, record: Record<'_>, elapsed: Duration) -> Outcome {
        let Some(limit) = self.limits[layer].as_ref().filter(|_| !pass.has_own_quotas) else { return Ok(()) };
        let Some(caller) = (if limit.is_keyed { pass.caller.map(|caller| caller.0) } else { Some(0) }) else {
            return Ok(());
        };
        let name = limit.plan.and_then(|field| record.text(field));
        let plan = name.and_then(|name| limit.plans.clone().find(|plan| self.plans[*plan].name == name));
        let estimate = limit.estimate.and_then(|field| record.number(field)).unwrap_or(limit.usual_estimate);
        let cost = limit.costs.iter().find_map(|field| record.number(*field)).unwrap_or(estimate);
        let end = elapsed + record.span(FieldId::DURATION).unwrap_or_default();
        self.count += 1;
        let key = (plan.unwrap_or(limit.plans.start) as i64) << 32 | i64::from(caller);
        self.requests.push(key, &History::entry([(elapsed, estimate), (end, cost)]))
    }

    /// Each suggestion with its layer. `start` is the date of the replay's start.
    pub(super) fn suggest(self, start: SystemTime, most_callers: usize) -> Outcome<Vec<(usize, Suggestion)>> {
        let mut progress = Progress::start("Finding quotas", "requests", Some(self.count));
        let kept = most_callers / GOALS[0].1 + 1;
        let mut neediest: Vec<_> = self.plans.iter().map(|plan| Neediest::new(&plan.quotas, kept)).collect();
        let (mut requests, mut history) = (self.requests.sorted()?, History::default());
        while let Some((key, entry)) = requests.next()? {
            progress.step();
            history.push(entry)?;
            if requests.peek() != Some(key) {
                neediest[(key >> 32) as usize].consider(|quota| history.is_admitted_by(quota, start))?;
                history.clear();
            }
        }
        let mut suggestions = Vec::new();
        for (plan, neediest) in
            self.plans.iter().zip(neediest).filter(|(plan, it)| it.callers > 0 && !plan.quotas.is_empty())
        {
            for (untouched_percent, one_in) in GOALS {
                let (counts, touched) = neediest.counts_that_touch(neediest.callers / one_in);
                let quotas = plan
                    .quotas
                    .iter()
                    .zip(counts)
                    .map(|(quota, count)| Some(resize::describe(resize::resized(quota, count?))));
                suggestions.push((
                    plan.layer,
                    Suggestion {
                        untouched_percent,
                        plan: plan.name.clone(),
                        quotas: quotas.collect(),
                        callers: neediest.callers as u64,
                        touched: touched as u64,
                    },
                ));
            }
        }
        Ok(suggestions)
    }
}
