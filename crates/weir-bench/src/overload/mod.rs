//! Goodput, VIP success and latency under overload: the real layers in virtual time, beside their peers.

mod backend;
mod chart;
mod plan;
mod simulation;
mod stacks;

use std::path::PathBuf;
use std::time::Duration;

use backend::Capacity;
pub(crate) use backend::Spread;
use plan::{Cell, Kind};
pub(crate) use simulation::{CLIENT_DEADLINE, VIP_PATH, VIP_SHARE};
use simulation::{Figures, Scenario};
pub(crate) use stacks::{Stack, queued_limit, shed_for};

use crate::Outcome;
use crate::report::{Report, Unit};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The scenarios to run
    #[arg(long, value_delimiter = ',', default_value = "steady,halved,slowed,tenants")]
    scenarios: Vec<Kind>,
    /// The backend's sizes
    #[arg(long, value_delimiter = ',', default_value = "4,20,200", value_parser = clap::value_parser!(u16).range(1..=1000))]
    workers: Vec<u16>,
    /// The mean service times, in milliseconds
    #[arg(long, value_delimiter = ',', default_value = "5,50,500", value_parser = clap::value_parser!(u16).range(1..))]
    millis: Vec<u16>,
    /// How service times are spread
    #[arg(long, value_delimiter = ',', default_value = "constant,exponential,long-tailed")]
    spreads: Vec<Spread>,
    /// Seeds the arrivals and the service times
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Leave out the peers and AIMD, which takes a quarter of the time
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
    let others = [Stack::Aimd].into_iter().chain(Stack::PEERS).filter(|_| !options.ours_only);
    let stacks: Vec<Stack> = Stack::OURS.into_iter().chain(others).collect();
    let names: String = stacks.iter().map(|stack| format!("{:>9} ", stack.name())).collect();
    let (mut held, mut missed) = (0, 0);
    for &kind in &options.scenarios {
        report.text(&format!("\n{:<58}{names}", format!("{kind:?} (! misses its target)")))?;
        for &spread in &options.spreads {
            for (&workers, &millis) in options.workers.iter().flat_map(|w| options.millis.iter().map(move |m| (w, m))) {
                let capacity = Capacity { workers: workers.into(), service_time: Duration::from_millis(millis.into()) };
                for cell in plan::cells(kind, capacity, spread, options.seed) {
                    let verdicts = report_cell(report, kind, &cell, &stacks)?;
                    held += verdicts.len();
                    missed += verdicts.iter().filter(|is_met| !**is_met).count();
                }
            }
        }
    }
    Ok(report.text(&format!("\n{missed} of {held} figures miss their target."))?)
}

/// Runs the stacks side by side. They share nothing, and their time is virtual.
fn run_all(stacks: &[Stack], scenario: &Scenario) -> Outcome<Vec<Vec<Figures>>> {
    std::thread::scope(|scope| {
        let runs: Vec<_> = stacks.iter().map(|stack| scope.spawn(|| stack.run(scenario))).collect();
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
    let Scenario { capacity: Capacity { workers, service_time }, spread, load, .. } = scenario;
    let (runs, mut verdicts) = (run_all(stacks, scenario)?, Vec::new());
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
