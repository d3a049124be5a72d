//! Reports each shape for the adaptive limit, beside the best fixed limit.

use super::run_each;
use super::scenario::Scenario;
use super::shapes::{self, Goal, Shape};
use super::stacks::Stack;
use super::tally::Figures;
use crate::Outcome;
use crate::report::{Report, Unit};

/// The fixed limits that are tried, as multiples of an even share of the workers.
const FIXED_SHARES: [f64; 4] = [1.0, 1.25, 1.5, 2.0];

/// Runs the `chosen` shapes, or all of them.
pub(super) fn report(report: &mut Report, chosen: &[String], seeds: &[u64]) -> Outcome {
    let shapes = shapes::all();
    if let Some(name) = chosen.iter().find(|name| shapes.iter().all(|shape| shape.name != *name)) {
        let known: Vec<_> = shapes.iter().map(|shape| shape.name).collect();
        return Err(format!("there is no shape {name:?}; choose from {}", known.join(", ")).into());
    }
    report.heading(&format!("The adaptive limit beside the best fixed one, in the worst of {} seeds", seeds.len()))?;
    let mut missed = Vec::new();
    for shape in shapes.iter().filter(|shape| chosen.is_empty() || chosen.iter().any(|name| name == shape.name)) {
        let limit = best_fixed_limit(shape, seeds[0])?;
        let worst = |stack: Stack| -> Outcome<Figures> {
            let runs = run_each(seeds, |&seed| stack.run_with_limit(&seeded(shape, seed), limit))?;
            Ok(runs.concat().into_iter().reduce(Figures::worst).ok_or("a shape measured nothing")?)
        };
        let (ours, fixed) = (worst(Stack::Adaptive)?, worst(Stack::Fixed)?);
        let mut row = |figure, name, higher_is_better, read: fn(Figures) -> f64| {
            report.row(&format!("{}/{figure}", shape.name), Unit { name, higher_is_better }, read(ours), read(fixed))
        };
        if let Goal::RefuseAtMost(_) = shape.goal {
            row("refused", "%", false, |figures| 100.0 * figures.unserved)?;
        } else {
            row("goodput", "% of capacity", true, |figures| 100.0 * figures.goodput)?;
            row("vip_success", "%", true, |figures| 100.0 * figures.favoured_success)?;
            row("p99", "service times", false, |figures| figures.p99)?;
        }
        missed.extend((!shape.goal.is_met_by(ours)).then_some(shape.name));
    }
    let missed = if missed.is_empty() { "none".into() } else { missed.join(", ") };
    Ok(report.text(&format!("\nShapes that miss their goal: {missed}."))?)
}

fn seeded(shape: &Shape, seed: u64) -> Scenario {
    Scenario { seed, ..shape.scenario.clone() }
}

/// One limit for every instance. Of those that do about equally well, it is the lowest, which has the least latency.
fn best_fixed_limit(shape: &Shape, seed: u64) -> Outcome<usize> {
    let scenario = seeded(shape, seed);
    let share = scenario.start.workers as f64 / scenario.instances.len() as f64;
    let mut limits = FIXED_SHARES.map(|factor| (factor * share).ceil() as usize).to_vec();
    limits.dedup();
    let runs = run_each(&limits, |&limit| Stack::Fixed.run_with_limit(&scenario, limit))?.concat();
    let scores: Vec<f64> = runs.iter().map(|figures| figures.goodput + figures.favoured_success).collect();
    let best = scores.iter().copied().fold(0.0, f64::max);
    Ok(limits[scores.iter().position(|score| *score >= best - 0.002).unwrap_or(0)])
}
