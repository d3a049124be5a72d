//! Draws goodput and VIP success against load, as an SVG.

use std::fmt::{self, Write};

use super::run_each;
use super::scenario::{Scenario, Spread};
use super::shapes::Size;
use super::stacks::Stack;
use super::tally::Figures;
use crate::Outcome;

/// One row for each, with its title: the instances, and the workers that they share.
const ROWS: [(&str, usize, usize); 2] = [("One instance", 1, 20), ("Eight instances", 8, 32)];
const MILLIS: u64 = 50;
const LOADS: [f64; 15] = [0.25, 0.5, 0.75, 0.9, 1.1, 1.25, 1.5, 2.0, 3.0, 4.0, 5.0, 6.5, 8.0, 9.0, 10.0];
const MOST_LOAD: f64 = 10.0;

/// Each with its label, colour and dashes. Later ones are drawn on top.
const SERIES: [(Stack, &str, &str, &str); 5] = [
    (Stack::Unprotected, "no protection", "#8c959f", "none"),
    (Stack::TowerShed, "tower limit + load shed*", "#d97706", "none"),
    (Stack::Bulkhead, "tower-resilience bulkhead*", "#a855f7", "2 5"),
    (Stack::Fixed, "tower-weir, fixed limit", "#0b62d6", "none"),
    (Stack::Adaptive, "tower-weir, adaptive", "#0f9d6b", "7 6"),
];

const WIDTH: f64 = 360.0;
const HEIGHT: f64 = 170.0;
const ROW_HEIGHT: f64 = 262.0;

pub(super) fn draw(seed: u64) -> Outcome<String> {
    let mut svg = String::new();
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 618" font-family="system-ui, sans-serif" font-size="12" fill="#424a53">
<title>Goodput and VIP success against load, for one instance and for a fleet</title>
<rect width="880" height="618" rx="8" fill="#fff"/>"##
    )?;
    for ((who, instances, workers), top) in ROWS.into_iter().zip([52.0, 52.0 + ROW_HEIGHT]) {
        let run = |load| {
            let scenario = Size::new(instances, workers, MILLIS, load).cold(300..1300);
            let scenario = Scenario { spread: Spread::Constant, seed, ..scenario };
            Ok(run_each(&SERIES, |(stack, ..)| stack.run(&scenario))?.concat())
        };
        let by_load: Vec<Vec<Figures>> = LOADS.into_iter().map(run).collect::<Outcome<_>>()?;
        let title = format!("{who}, {workers} workers: capacity put to use");
        panel(&mut svg, (56.0, top), &title, &by_load, |figures| figures.goodput)?;
        panel(&mut svg, (496.0, top), "VIP requests served in time", &by_load, |figures| figures.favoured_success)?;
    }
    let mut left = 24.0;
    for (_, label, colour, dashes) in SERIES.into_iter().rev() {
        line(&mut svg, &format!("{left},552 {},552", left + 22.0), colour, dashes)?;
        writeln!(svg, r#"<text x="{}" y="556">{label}</text>"#, left + 28.0)?;
        left += 42.0 + 6.3 * label.len() as f64;
    }
    writeln!(
        svg,
        r##"<g text-anchor="middle" fill="#6e7781">
<text x="440" y="583">{MILLIS} ms a request, Poisson arrivals, a {} ms deadline, 10% VIPs. Virtual time. Fixed limits are told the number of workers.</text>
<text x="440" y="601">* These have no priorities, so they cannot tell a VIP from anyone else. Ours are told who the VIPs are.</text>
</g>
</svg>"##,
        MILLIS * 10
    )?;
    Ok(svg)
}

fn panel(
    svg: &mut String,
    (left, top): (f64, f64),
    title: &str,
    by_load: &[Vec<Figures>],
    read: fn(&Figures) -> f64,
) -> fmt::Result {
    let x = |load: f64| left + WIDTH * load / MOST_LOAD;
    let y = |share: f64| top + HEIGHT * (1.0 - share);
    writeln!(
        svg,
        r##"<text x="{}" y="{}" font-size="15" font-weight="600" fill="#1f2328">{title}</text>"##,
        left - 36.0,
        top - 22.0
    )?;
    for percent in (0..=100).step_by(25) {
        let y = y(f64::from(percent) / 100.0);
        writeln!(svg, r##"<path d="M{left} {y}h{WIDTH}" stroke="#e4e8ec"/>"##)?;
        writeln!(svg, r#"<text x="{}" y="{}" text-anchor="end">{percent}%</text>"#, left - 8.0, y + 4.0)?;
    }
    for load in [1.0, 2.0, 4.0, 6.0, 8.0, 10.0] {
        writeln!(svg, r#"<text x="{}" y="{}" text-anchor="middle">{load}×</text>"#, x(load), y(0.0) + 18.0)?;
    }
    writeln!(
        svg,
        r#"<text x="{}" y="{}" text-anchor="middle">load, as a multiple of capacity</text>"#,
        x(5.0),
        y(0.0) + 36.0
    )?;
    for (index, (_, _, colour, dashes)) in SERIES.into_iter().enumerate() {
        let point = |(load, figures): (f64, &Vec<Figures>)| format!("{:.1},{:.1}", x(load), y(read(&figures[index])));
        line(svg, &LOADS.into_iter().zip(by_load).map(point).collect::<Vec<_>>().join(" "), colour, dashes)?;
    }
    Ok(())
}

fn line(svg: &mut String, points: &str, colour: &str, dashes: &str) -> fmt::Result {
    writeln!(
        svg,
        r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5" stroke-dasharray="{dashes}" stroke-linecap="round" stroke-linejoin="round"/>"#
    )
}
