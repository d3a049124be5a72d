//! Overload over real loopback sockets: a CPU-bound handler here, and its callers in another process.

pub(crate) mod fleet;
pub(crate) mod load;
mod server;

use std::ops::Range;
use std::time::Duration;

use self::load::{Load, Pattern, Tally};
use self::server::{Server, Work};
use crate::Outcome;
use crate::overload::Stack;
use crate::report::{Report, Unit};

const SERVICE_TIME: Duration = Duration::from_millis(10);
/// Arrivals, as a multiple of the measured capacity.
const LOAD: f64 = 5.0;
/// The load needs a socket for each call in progress. This keeps their number under the usual limit of 1,024.
const MAX_WORKERS: usize = 8;

const OPEN_SPAN: Range<Duration> = Duration::from_secs(2)..Duration::from_millis(6500);
const CLOSED_SPAN: Range<Duration> = Duration::from_millis(500)..Duration::from_millis(3500);

const STACKS: [Stack; 4] = [Stack::Fixed, Stack::Adaptive, Stack::Unprotected, Stack::TowerShed];

pub(crate) fn run(report: &mut Report) -> Outcome {
    let workers = std::thread::available_parallelism()?.get().min(MAX_WORKERS);
    let work = Work::lasting(SERVICE_TIME);
    let offer = |stack, pattern, span| {
        let server = Server::start(workers, server::protect(work.app(), stack, workers, SERVICE_TIME)?)?;
        load::from_another_process(&Load { pattern, ports: vec![server.port()], service_time: SERVICE_TIME, span })
    };

    let capacity = offer(Stack::Unprotected, Pattern::Closed { callers: 2 * workers }, CLOSED_SPAN)?.served_per_second;
    if capacity == 0.0 {
        return Err("the handler served nothing in time even without overload; run on a quieter machine".into());
    }
    report.text(&format!(
        "\n{workers} workers serve {capacity:.0} requests a second, and are offered {LOAD} times that"
    ))?;
    let offered = STACKS.map(|stack| offer(stack, Pattern::Open { per_second: capacity * LOAD }, OPEN_SPAN));
    print(report, &offered.into_iter().collect::<Outcome<Vec<_>>>()?, capacity)
}

/// There is one tally for each of the stacks.
fn print(report: &mut Report, tallies: &[Tally], capacity: f64) -> Outcome {
    report.text(&format!("{:<20}{}", "", STACKS.map(|stack| format!("{:>10}", stack.name())).concat()))?;
    let mut measure = |name, unit, higher_is_better, read: &dyn Fn(&Tally) -> f64| {
        let figures: Vec<_> = STACKS.into_iter().zip(tallies.iter().map(read)).collect();
        let columns: String = figures.iter().map(|(_, figure)| format!("{figure:>10.3}")).collect();
        report.text(&format!("{name:<20}{columns}  {unit}"))?;
        Stack::report_json(report, name, Unit { name: unit, higher_is_better }, &figures)
    };
    let millis = |latency: Option<Duration>| latency.map_or(f64::INFINITY, |latency| latency.as_secs_f64() * 1e3);
    measure("goodput", "of capacity", true, &|tally| tally.served_per_second / capacity)?;
    measure("vip_success", "share", true, &|tally| tally.vip_success)?;
    measure("p99", "ms", false, &|tally| millis(tally.p99))?;
    Ok(measure("timed_out", "share", false, &|tally| tally.timed_out)?)
}
