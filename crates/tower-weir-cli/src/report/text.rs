//! The report for a terminal.

use super::model::{LayerReport, Report};
use super::phrases;
use crate::words::{counted, number, percent};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub(crate) fn text(report: &Report) -> String {
    let share = |count| format!("{} ({})", number(count), percent(count, report.requests));
    let mut lines = vec![
        format!("Stack {:?}, on {}", report.stack, phrases::scope(report)),
        labelled("Admitted", &share(report.admitted)),
        labelled("Refused", &share(report.refused)),
    ];
    lines.extend(
        (report.would_refuse > 0).then(|| labelled("Would refuse", &(share(report.would_refuse) + ", in shadow"))),
    );
    lines.extend(report.callers.map(|callers| labelled("Touched", &phrases::touched(callers))));
    lines.push(labelled("Unreadable", &counted(report.unreadable_lines, "line")));
    lines.extend(report.layers.iter().flat_map(|it| layer(it, report)));
    if report.unreadable_lines > 0 {
        lines.push("\nUnreadable lines".to_owned());
        let shown = report.unreadable.iter().map(ToString::to_string).chain(phrases::more_unreadable(report));
        lines.extend(shown.map(|line| format!("  {line}")));
    }
    lines.push("\nNotes".to_owned());
    lines.extend(report.notes.iter().map(|note| format!("  - {note}")));
    lines.join("\n") + "\n"
}

fn labelled(label: &str, value: &str) -> String {
    format!("  {label:<14}{value}")
}

fn layer(layer: &LayerReport, report: &Report) -> Vec<String> {
    let mut lines = vec![format!("\n{}", phrases::title(layer))];
    lines.extend(phrases::findings(layer, report).iter().map(|(label, value)| labelled(label, value)));
    if let Some(most) = layer.refused_by_step.iter().max().filter(|most| **most > 0 && report.steps.len() > 1) {
        let bar = |count: &u64| (count * 8).div_ceil(*most).checked_sub(1).map_or('·', |height| BARS[height as usize]);
        let bars: String = layer.refused_by_step.iter().map(bar).collect();
        lines.push(labelled(&format!("Each {}", phrases::step_length(report)), &bars));
    }
    let width = layer.most_refused.iter().map(|key| key.key.chars().count()).max().unwrap_or(0).min(48);
    for (place, key) in layer.most_refused.iter().enumerate() {
        let counts = format!("{:<width$}  {} of {}", key.key, number(key.refused), number(key.requests));
        lines.push(labelled(if place == 0 { "Most refused" } else { "" }, &counts));
    }
    for (goal, line) in layer.suggestions.iter().map(phrases::suggestion) {
        lines.extend([format!("  {goal}"), format!("    {line}")]);
    }
    lines
}
