//! `weir replay`.

mod backend;
mod coverage;
mod executor;
mod needs;
mod notes;
mod rehearsal;
mod request;
mod roster;
mod spread;
mod suggest;
mod tally;
mod timeline;

use std::cell::RefCell;

use tokio::runtime::Builder;
use tokio::task::coop::unconstrained;
use tower_weir::Enforcement;
use tower_weir_policy::survey::{Survey, SurveyedLayer};

use self::backend::Backend;
use self::coverage::Coverage;
use self::needs::{METERED, Needs};
use self::rehearsal::{Events, Rehearsal};
use self::spread::{Arrivals, nearest_second};
use self::suggest::Demand;
use self::tally::Tally;
use self::timeline::Timeline;
use crate::arguments::ReplayArguments;
use crate::failure::{Failure, Outcome};
use crate::field::Meaning;
use crate::log;
use crate::report::Report;
use crate::words::printable;

pub(crate) fn run(arguments: &ReplayArguments) -> Outcome<Report> {
    let survey = Survey::read(&arguments.policy)?;
    let stack = choose_stack(&survey, arguments.stack.as_deref())?;
    let needs = Needs::of(&layers_of(&survey, stack), &arguments.fields);
    let (sorted, log) = log::read(arguments, &needs.fields)?;
    let (first, last) = log.span.unwrap_or_default();
    let [first, last] = match (log.has_whole_seconds(), log.is_coarse.contains(&Some(false))) {
        (false, _) => [first, last],
        (true, false) => [first, last].map(nearest_second),
        (true, true) => [first.min(nearest_second(first)), last.max(nearest_second(last))],
    };
    let timeline = Timeline::covering(first, last);

    // The layers draw lots on this thread, and a replay should repeat.
    fastrand::seed(0);
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build()?;
    let _inside = runtime.enter();
    let events = Events::default();
    let (told, outermost) = (events.clone(), survey.layers().iter().take_while(|layer| layer.stack() != stack).count());
    let fresh = survey.rehearse(needs.closures(), first.system_time(), move |layer, event| {
        told.lock().push((layer - outermost, event));
    })?;
    let layers = layers_of(&fresh, stack);
    let coverage: Vec<_> = layers.iter().map(|layer| Coverage::of(layer, &layers, &log)).collect();
    for (layer, _) in layers.iter().zip(&coverage).filter(|(_, coverage)| !coverage.is_rehearsed) {
        layer.layer().set_enforcement(Enforcement::Off);
    }
    layers.iter().for_each(|layer| layer.layer().stop_tidying());
    let rehearsal = Rehearsal {
        stack: layers.iter().map(|layer| layer.layer().clone()).collect(),
        backend: Backend {
            metered: needs.find(METERED, &Meaning::Cost),
            reports_cost: layers.iter().any(|layer| layer.setting("final_cost").is_some()),
            ..Backend::default()
        },
        events,
        tally: RefCell::new(Tally::new(&layers, timeline)),
        demand: RefCell::new(Ok(Demand::new(&layers, &needs))),
    };
    let arrivals = Arrivals::new(sorted, &needs.fields, &log)?;
    runtime.block_on(unconstrained(rehearsal.run(arrivals, &needs, first, log.requests)))?;

    let tally = rehearsal.tally.into_inner();
    let mut layers: Vec<_> = coverage.into_iter().enumerate().map(|(layer, it)| tally.report(layer, it)).collect();
    for (layer, suggestion) in rehearsal.demand.into_inner()?.suggest(first.system_time(), tally.most_callers())? {
        layers[layer].suggestions.push(suggestion);
    }
    let refused = tally.steps.iter().map(|step| step.refused).sum();
    Ok(Report {
        policy: printable(&arguments.policy.to_string_lossy()),
        stack: stack.to_owned(),
        requests: log.requests,
        admitted: log.requests - refused,
        refused,
        would_refuse: tally.steps.iter().map(|step| step.would_refuse).sum(),
        unreadable_lines: log.unreadable_lines,
        first_request: first.timestamp(),
        last_request: last.timestamp(),
        callers: tally.callers(),
        notes: notes::notes(&needs, &log, &layers, tally.has_left_callers_out()),
        step_seconds: timeline.step().as_secs(),
        steps: tally.steps,
        layers,
        formats: log.formats,
        unreadable: log.unreadable,
    })
}

fn choose_stack<'a>(survey: &'a Survey, wanted: Option<&str>) -> Outcome<&'a str> {
    let names = survey.stacks().join(", ");
    match (wanted, survey.stacks()) {
        (None, [only]) => Ok(only),
        (None, _) => Err(Failure(format!("the policy has several stacks; choose one with --stack: {names}"))),
        (Some(wanted), stacks) => match stacks.iter().find(|name| *name == wanted) {
            Some(name) => Ok(name),
            None => Err(Failure(format!("the policy has no stack {wanted:?}; its stacks are: {names}"))),
        },
    }
}

fn layers_of<'a>(survey: &'a Survey, stack: &str) -> Vec<&'a SurveyedLayer> {
    survey.layers().iter().filter(|layer| layer.stack() == stack).collect()
}
