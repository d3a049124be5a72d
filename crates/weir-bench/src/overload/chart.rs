//! Draws goodput and VIP success against load, as an SVG.

use std::fmt::{self, Write};
use std::time::Duration;

use super::backend::{Capacity, Spread};
use super::simulation::Figures;
use super::stacks::Stack;
use super::{plan, run_all};
use crate::Outcome;

const CAPACITY: Capacity = Capacity { workers: 20, service_time: Duration::from_millis(50) };
const LOADS: [f64; 15] = [0.25, 0.5, 0.75, 0.9, 1.1, 1.25, 1.5, 2.0, 3.0, 4.0, 5.0, 6.5, 8.0, 9.0, 10.0];
const MOST_LOAD: f64 = 10.0;

/// Each with its label, colour and dashes. Later ones are drawn on top.
const SERIES: [(Stack, &str, &str, &str); 5] = [
    (Stack::Unprotected, "no protection", "#8c959f", "none"),
    (Stack::TowerShed, "tower limit + load shed", "#d97706", "none"),
    (Stack::Bulkhead, "tower-resilience bulkhead", "#a855f7", "2 5"),
    (Stack::Fixed, "tower-weir, fixed limit", "#0b62d6", "none"),
    (Stack::Adaptive, "tower-weir, adaptive", "#0f9d6b", "7 6"),
];

const WIDTH: f64 = 360.0;
const HEIGHT: f64 = 220.0;
const TOP: f64 = 56.0;

pub(super) fn draw(seed: u64) -> Outcome<String> {
    let stacks = SERIES.map(|(stack, ..)| stack);
    let run = |load| Ok(run_all(&stacks, &plan::steady(CAPACITY, Spread::Constant, load, seed))?.concat());
    let by_load: Vec<Vec<Figures>> = LOADS.into_iter().map(run).collect::<Outcome<_>>()?;

    let mut svg = String::new();
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 392" font-family="system-ui, sans-serif" font-size="12" fill="#424a53">
<title>Goodput and VIP success against load</title>
<rect width="880" height="392" rx="8" fill="#fff"/>"##
    )?;
    panel(&mut svg, 56.0, "Requests served in time, as a share of capacity", &by_load, |figures| figures.goodput)?;
    panel(&mut svg, 496.0, "VIP requests served in time", &by_load, |figures| figures.favoured_success)?;
    let mut left = 24.0;
    for (_, label, colour, dashes) in SERIES.into_iter().rev() {
        line(&mut svg, &format!("{left},340 {},340", left + 22.0), colour, dashes)?;
        writeln!(svg, r#"<text x="{}" y="344">{label}</text>"#, left + 28.0)?;
        left += 42.0 + 6.3 * label.len() as f64;
    }
    let Capacity { workers, service_time } = CAPACITY;
    writeln!(
        svg,
        r##"<text x="440" y="374" text-anchor="middle" fill="#6e7781">{workers} workers, {service_time:?} a request, Poisson arrivals, a {:?} deadline, 10% VIPs. Virtual time.</text>
</svg>"##,
        service_time * 10
    )?;
    Ok(svg)
}

fn panel(svg: &mut String, left: f64, title: &str, by_load: &[Vec<Figures>], read: fn(&Figures) -> f64) -> fmt::Result {
    let x = |load: f64| left + WIDTH * load / MOST_LOAD;
    let y = |share: f64| TOP + HEIGHT * (1.0 - share);
    writeln!(
        svg,
        r##"<text x="{}" y="30" font-size="15" font-weight="600" fill="#1f2328">{title}</text>"##,
        left - 36.0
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
