//! Goodput, VIP success and latency under overload: the real layers in virtual time, beside their peers.

mod backend;
mod chart;
mod grid;
#[cfg(test)]
mod random_sizes;
mod scenario;
mod shape_table;
mod shapes;
mod simulation;
mod stacks;
mod tally;

use std::path::PathBuf;
use std::time::Duration;

use grid::{Cell, Kind};
pub(crate) use scenario::{CLIENT_DEADLINE, Spread, VIP_SHARE};
use scenario::{Conditions, Scenario};
pub(crate) use simulation::VIP_PATH;
pub(crate) use stacks::{Stack, queued_limit, shed_for};

use crate::Outcome;
use crate::report::{Report, Unit};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Run only these shapes, or all of them if none is named, and not the grid
    #[arg(long, value_delimiter = ',', num_args = 0..)]
    shapes: Option<Vec<String>>,
    /// How many seeds each shape gets. The worst is reported
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=1000))]
    seeds: u64,
    /// Run only these scenarios of the grid, or all of them if none is named, and not the shapes
    #[arg(long, value_delimiter = ',', num_args = 0.., conflicts_with = "shapes")]
    scenarios: Option<Vec<Kind>>,
    /// The backend's sizes in the grid
    #[arg(long, value_delimiter = ',', default_value = "4,20,200", value_parser = clap::value_parser!(u16).range(1..=1000))]
    workers: Vec<u16>,
    /// The mean service times in the grid, in milliseconds
    #[arg(long, value_delimiter = ',', default_value = "5,50,500", value_parser = clap::value_parser!(u16).range(1..))]
    millis: Vec<u16>,
    /// How service times are spread in the grid
    #[arg(long, value_delimiter = ',', default_value = "constant,exponential,long-tailed")]
    spreads: Vec<Spread>,
    /// Seeds the arrivals and the service times. Shapes count their seeds from it
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Leave the peers and AIMD out of the grid, which takes a quarter of the time
    #[arg(long)]
    ours_only: bool,
    /// Only draw goodput and VIP success against load, into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

pub(crate) fn run(report: &mut Report, options: &Options) -> Outcome {
    if let Some(file) = &options.svg {
        return Ok(std::fs::write(file, chart::draw(options.seed)?)?);
    }
    if options.scenarios.is_none() {
        let seeds: Vec<u64> = (0..options.seeds).map(|count| options.seed.wrapping_add(count)).collect();
        shape_table::report(report, options.shapes.as_deref().unwrap_or_default(), &seeds)?;
    }
    if options.shapes.is_none() {
        report_grid(report, options)?;
    }
    Ok(())
}

fn report_grid(report: &mut Report, options: &Options) -> Outcome {
    let others = [Stack::Aimd].into_iter().chain(Stack::PEERS).filter(|_| !options.ours_only);
    let stacks: Vec<Stack> = Stack::OURS.into_iter().chain(others).collect();
    let names: String = stacks.iter().map(|stack| format!("{:>9} ", stack.name())).collect();
    let (mut held, mut missed) = (0, 0);
    let chosen = options.scenarios.as_deref().filter(|kinds| !kinds.is_empty());
    for &kind in chosen.unwrap_or(clap::ValueEnum::value_variants()) {
        report.text(&format!("\n{:<58}{names}", format!("{kind:?} (! misses its target)")))?;
        for &spread in &options.spreads {
            for (&workers, &millis) in options.workers.iter().flat_map(|w| options.millis.iter().map(move |m| (w, m))) {
                let capacity = Conditions::new(workers.into(), Duration::from_millis(millis.into()), 1.0);
                for cell in grid::cells(kind, capacity, spread, options.seed) {
                    let verdicts = report_cell(report, kind, &cell, &stacks)?;
                    held += verdicts.len();
                    missed += verdicts.iter().filter(|is_met| !**is_met).count();
                }
            }
        }
    }
    Ok(report.text(&format!("\n{missed} of {held} figures miss their target."))?)
}

/// Runs simulations side by side. They share nothing, and their time is virtual.
fn run_each<T: Sync, R: Send>(cases: &[T], run: impl Fn(&T) -> Outcome<R> + Sync) -> Outcome<Vec<R>> {
    std::thread::scope(|scope| {
        let runs: Vec<_> = cases.iter().map(|case| scope.spawn(|| run(case))).collect();
        runs.into_iter().map(|run| run.join().map_err(|_| "a simulation panicked")?).collect()
    })
}

/// Gives, for each figure that has a target, whether it is met.
fn report_cell(
    report: &mut Report,
    kind: Kind,
    Cell { scenario, measures }: &Cell,
    stacks: &[Stack],
) -> Outcome<Vec<bool>> {
    let Scenario { start: Conditions { workers, service_time, load, .. }, spread, .. } = scenario;
    let (runs, mut verdicts) = (run_each(stacks, |stack| stack.run(scenario))?, Vec::new());
    for measure in measures {
        let case = format!("{}/{}/{workers}w/{service_time:?}/{load}x", measure.name, spread.name());
        let figures = || stacks.iter().zip(&runs).map(|(&stack, run)| (stack, (measure.read)(&run[measure.span])));
        let mut line = format!("{case:<58}");
        for (stack, figure) in figures() {
            let is_met = measure.target(stack).map(|target| target.is_met_by(figure));
            verdicts.extend(is_met);
            line += &format!("{figure:>9.3}{}", if is_met == Some(false) { '!' } else { ' ' });
        }
        let unit = Unit { name: measure.unit, higher_is_better: measure.higher_is_better };
        Stack::report_json(report, &format!("{kind:?}/{case}").to_lowercase(), unit, &figures().collect::<Vec<_>>())?;
        report.text(line.trim_end())?;
    }
    Ok(verdicts)
}
