//! A bar for each step of time, as SVG.

use maud::{Markup, html};

use super::model::Report;
use super::phrases;
use crate::words::{date, number};

/// A label, a class for its colour, and a count for each step.
pub(super) type Series<'a> = (&'a str, &'a str, Vec<u64>);

/// The series are stacked, the first at the bottom. The labels are HTML, so that they keep their size on a phone.
pub(super) fn chart(what: &str, series: &[Series<'_>], report: &Report) -> Markup {
    let height_of = |step: usize, series: &[Series<'_>]| series.iter().map(|(.., counts)| counts[step]).sum::<u64>();
    let most = (0..report.steps.len()).map(|step| height_of(step, series)).max().unwrap_or(0).max(1);
    let scaled = |count: u64| 100.0 * count as f64 / most as f64;
    let caption = format!("{what} in each {}, up to {}", phrases::step_length(report), number(most));
    html! {
        figure {
            figcaption {
                (caption)
                @for (label, class, _) in series.iter().filter(|(.., counts)| series.len() > 1 && counts.iter().any(|it| *it > 0)) {
                    " " span class={ "key " (class) } { (label) }
                }
            }
            svg viewBox={ "0 0 " (report.steps.len()) " 100" } preserveAspectRatio="none" role="img" aria-label=(caption) {
                @for (level, (label, class, counts)) in series.iter().enumerate() {
                    @for (step, count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
                        @let top = 100.0 - scaled(height_of(step, &series[..=level]));
                        rect class=(class) x={ (step) ".08" } width="0.84" y=(format!("{top:.2}")) height=(format!("{:.2}", scaled(*count))) {
                            title { (date(report.steps[step].start)) ": " (number(*count)) " " (label) }
                        }
                    }
                }
            }
            div.axis { @for step in [report.steps.first(), report.steps.last()].into_iter().flatten() { span { (date(step.start)) } } }
        }
    }
}
