//! The sentences that the terminal and the page have in common.

use std::time::Duration;

use super::model::{Callers, LayerReport, Report, Suggestion};
use crate::words::{counted, date, number, percent, printable, span};

pub(super) fn scope(report: &Report) -> String {
    format!(
        "{} ({}) from {} to {} UTC",
        counted(report.requests, "request"),
        report.formats.join(", "),
        date(report.first_request),
        date(report.last_request)
    )
}

pub(super) fn title(layer: &LayerReport) -> String {
    format!("{} {:?}", layer.kind.replace('_', " "), layer.name)
}

pub(super) fn touched(Callers { seen, touched }: Callers) -> String {
    format!("{} of {} ({})", number(touched), counted(seen, "caller"), percent(touched, seen))
}

/// What a layer did, as labels with their values.
pub(super) fn findings(layer: &LayerReport, report: &Report) -> Vec<(&'static str, String)> {
    if !layer.rehearsed {
        return vec![("Not rehearsed", layer.caveat.clone().unwrap_or_default())];
    }
    let count = layer.refused + layer.would_refuse;
    let reasons = layer.reasons.iter().map(|(reason, count)| match layer.reasons.len() {
        1 => format!(", as {reason}"),
        _ => format!(", {} as {reason}", number(*count)),
    });
    let share =
        format!("{} of {} ({})", number(count), counted(layer.requests, "request"), percent(count, layer.requests));
    let label = if layer.would_refuse > 0 { "Would refuse" } else { "Refused" };
    let shadow = if layer.would_refuse > 0 { ", but it is in shadow" } else { "" };
    let mut findings = vec![(label, format!("{share}{}{shadow}", reasons.collect::<String>()))];
    findings.extend(layer.callers.map(|callers| ("Touched", touched(callers))));
    if let Some((first, last)) = layer.first_refusal.zip(layer.last_refusal) {
        findings.push(("When", format!("from {} to {}", date(first), date(last))));
        let worst = layer.refused_by_step.iter().zip(&report.steps).rev().max_by_key(|(count, _)| **count);
        findings.extend(worst.map(|(count, step)| {
            ("Worst", format!("{} in the {} from {}", number(*count), step_length(report), date(step.start)))
        }));
    }
    if layer.waited > 0 {
        let mean = 1000.0 * layer.mean_wait_seconds;
        findings.push(("Waited", format!("{}, for {mean:.1} ms on average", counted(layer.waited, "request"))));
    }
    findings.extend(layer.caveat.clone().map(|caveat| ("Mind that", caveat)));
    findings
}

pub(super) fn step_length(report: &Report) -> String {
    span(Duration::from_secs(report.step_seconds))
}

/// What the suggestion achieves, and its line for the policy file.
pub(super) fn suggestion(suggestion: &Suggestion) -> (String, String) {
    let Suggestion { untouched_percent, plan, quotas, callers, touched } = suggestion;
    let (whose, key) = match plan.as_str() {
        "default" => (String::new(), "quotas".to_owned()),
        plan => (format!(" on the plan {plan:?}"), format!("plan.{plan:?}")),
    };
    let effect = match quotas {
        Some(_) if *callers == 1 => " (there is one budget, so it refuses nobody)".to_owned(),
        Some(_) => format!(" (it touches {} of {})", number(*touched), number(*callers)),
        None => String::new(),
    };
    let line = match quotas {
        Some(quotas) => format!("{key} = [{}]", quotas.iter().map(|quota| &*quota.toml).collect::<Vec<_>>().join(", ")),
        None => "# no count is high enough, since requests arrive at the same instant; allow a burst".to_owned(),
    };
    (printable(&format!("To leave {untouched_percent}% of callers{whose} untouched{effect}:")), printable(&line))
}

pub(super) fn more_unreadable(report: &Report) -> Option<String> {
    let more = report.unreadable_lines - report.unreadable.len() as u64;
    (more > 0).then(|| format!("and {} more", number(more)))
}
