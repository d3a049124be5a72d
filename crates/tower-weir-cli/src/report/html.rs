//! The report as one page, which loads nothing and runs no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::chart;
use super::model::{LayerReport, Report, Step};
use super::phrases;
use crate::words::{number, percent};

pub(crate) fn html(report: &Report) -> String {
    let each_step = |count: fn(&Step) -> u64| report.steps.iter().map(count).collect();
    let traffic = [
        ("admitted", "admitted", each_step(|step| step.requests - step.refused - step.would_refuse)),
        ("would refuse", "shadow", each_step(|step| step.would_refuse)),
        ("refused", "refused", each_step(|step| step.refused)),
    ];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Replay of " (report.stack) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { main {
                h1 { "Replay of the stack " (report.stack) }
                p.quiet { (report.policy) ", on " (phrases::scope(report)) }
                section { (totals(report)) (chart("Requests", &traffic, report)) }
                @for it in &report.layers { (layer(it, report)) }
                @if report.unreadable_lines > 0 {
                    section {
                        h2 { "Unreadable lines" }
                        ul {
                            @for line in &report.unreadable { li { code { (line) } } }
                            @if let Some(more) = phrases::more_unreadable(report) { li { (more) } }
                        }
                    }
                }
                section { h2 { "Notes" } ul { @for note in &report.notes { li { (note) } } } }
            } }
        }
    };
    page.into_string()
}

fn totals(report: &Report) -> Markup {
    let total = |count, label: String| html! { div { strong { (number(count)) } " " span.quiet { (label) } } };
    let share = |count, label| total(count, format!("{label} ({})", percent(count, report.requests)));
    html! {
        div.totals {
            (share(report.admitted, "admitted"))
            (share(report.refused, "refused"))
            @if report.would_refuse > 0 { (share(report.would_refuse, "refused only in shadow")) }
            @if let Some(callers) = report.callers { (total(callers.touched, format!("of {} callers touched", number(callers.seen)))) }
            (total(report.unreadable_lines, "unreadable lines".to_owned()))
        }
    }
}

fn layer(layer: &LayerReport, report: &Report) -> Markup {
    let (label, class) = if layer.would_refuse > 0 { ("would refuse", "shadow") } else { ("refused", "refused") };
    html! {
        section {
            h2 { (phrases::title(layer)) }
            @if !layer.settings.is_empty() { p.quiet { "It " (layer.settings.join("; ")) "." } }
            dl { @for (label, value) in phrases::findings(layer, report) { dt { (label) } dd { (value) } } }
            @if layer.first_refusal.is_some() { (chart("Refusals", &[(label, class, layer.refused_by_step.clone())], report)) }
            @if !layer.most_refused.is_empty() {
                table {
                    tr { th { "Most refused" } th { "Refusals" } th { "Requests" } }
                    @for key in &layer.most_refused {
                        tr { td { code { (key.key) } } td { (number(key.refused)) } td { (number(key.requests)) } }
                    }
                }
            }
            @for (goal, line) in layer.suggestions.iter().map(phrases::suggestion) { p { (goal) } pre { (line) } }
        }
    }
}
