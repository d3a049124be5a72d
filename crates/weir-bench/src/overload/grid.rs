//! The grid of scenarios for one instance, and the target that each figure is held to.

use std::ops::Range;
use std::time::Duration;

use super::scenario::{Conditions, Scenario, Spread};
use super::stacks::Stack;
use super::tally::Figures;

/// In service times. An adaptive limit starts from its default, and finds the capacity in this time.
const WARM_UP: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Kind {
    /// 0.7, 2, 5 and 10 times capacity
    Steady,
    /// Twice capacity, while half the workers leave and return
    Halved,
    /// Twice capacity, while every job takes twice as long for a time
    Slowed,
    /// 5 times capacity, from one noisy tenant and nine quiet ones
    Tenants,
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    pub(super) fn is_met_by(self, figure: f64) -> bool {
        match self {
            Self::AtLeast(least) => figure >= least,
            Self::AtMost(most) => figure <= most,
        }
    }
}

/// One figure of a scenario.
pub(super) struct Measure {
    pub(super) name: &'static str,
    pub(super) unit: &'static str,
    pub(super) higher_is_better: bool,
    pub(super) span: usize,
    pub(super) read: fn(&Figures) -> f64,
    /// For the fixed limit and for the adaptive one.
    targets: [Option<f64>; 2],
}

impl Measure {
    fn share(name: &'static str, read: fn(&Figures) -> f64, targets: [Option<f64>; 2]) -> Self {
        Self { name, unit: "share", higher_is_better: true, span: 0, read, targets }
    }

    fn goodput(name: &'static str, span: usize, targets: [f64; 2]) -> Self {
        Self { unit: "of capacity", span, ..Self::share(name, |figures| figures.goodput, targets.map(Some)) }
    }

    pub(super) fn target(&self, stack: Stack) -> Option<Target> {
        let bound = self.targets[Stack::OURS.iter().position(|ours| *ours == stack)?]?;
        Some(if self.higher_is_better { Target::AtLeast(bound) } else { Target::AtMost(bound) })
    }
}

pub(super) struct Cell {
    pub(super) scenario: Scenario,
    pub(super) measures: Vec<Measure>,
}

/// Long enough for about 20,000 jobs, so that chance moves a goodput by under 1%.
fn span_from(start: Duration, capacity: Conditions) -> Range<Duration> {
    start..start + capacity.service_time * (20_000 / capacity.workers as u32).max(150)
}

pub(super) fn steady(capacity: Conditions, spread: Spread, load: f64, seed: u64) -> Scenario {
    let measured = span_from(capacity.service_time * WARM_UP, capacity);
    Scenario { spread, seed, ..Scenario::new(capacity.at_load(load), measured) }
}

/// Each change is given 100 service times or 10 s, whichever is longer. The next 1,000 jobs, or 100 service times,
/// are then measured.
fn changing(base: Scenario, reduce: fn(&mut Conditions)) -> Cell {
    let reduced = base.start.changed(reduce);
    let allowance = (base.start.service_time * 100).max(Duration::from_secs(10));
    let span_after = |change: Duration, capacity: Conditions| {
        change + allowance..change + allowance + capacity.service_time * (1000 / capacity.workers as u32).max(100)
    };
    let falls = base.start.service_time * 3 * WARM_UP;
    let low = span_after(falls, reduced);
    let (returns, high) = (low.end, span_after(low.end, base.start));
    Cell {
        scenario: Scenario {
            changes: vec![(falls, reduced), (returns, base.start)],
            measured: vec![low, high],
            ..base
        },
        measures: vec![
            Measure::goodput("goodput_at_half", 0, [0.9; 2]),
            Measure::goodput("goodput_restored", 1, [0.9; 2]),
        ],
    }
}

fn steady_cell(scenario: Scenario) -> Cell {
    let (load, is_large) = (scenario.start.load, scenario.start.workers >= 20);
    let measures = if load < 1.0 {
        let refused = Measure::share("refused", |figures| figures.unserved, [is_large.then_some(0.01); 2]);
        vec![Measure { higher_is_better: false, ..refused }]
    } else {
        let holds_p99 = is_large && load <= 5.0 && scenario.spread == Spread::Constant;
        let p99 = Measure::share("p99", |figures| figures.p99, [holds_p99.then_some(3.0); 2]);
        vec![
            Measure::goodput("goodput", 0, [0.95, 0.9]),
            Measure::share(
                "vip_success",
                |figures| figures.favoured_success,
                [Some(if load <= 5.0 { 0.99 } else { 0.9 }); 2],
            ),
            Measure { unit: "service times", higher_is_better: false, ..p99 },
        ]
    };
    Cell { scenario, measures }
}

pub(super) fn cells(kind: Kind, capacity: Conditions, spread: Spread, seed: u64) -> Vec<Cell> {
    let at = |load| steady(capacity, spread, load, seed);
    let mut cells = match kind {
        Kind::Steady => [0.7, 2.0, 5.0, 10.0].map(at).map(steady_cell).into(),
        Kind::Halved => vec![changing(at(2.0), |it| it.workers = it.workers.div_ceil(2))],
        Kind::Slowed => vec![changing(at(2.0), |it| it.service_time *= 2)],
        Kind::Tenants => vec![Cell {
            scenario: Scenario { has_tenants: true, ..at(5.0) },
            measures: vec![Measure::share(
                "quiet_tenants_success",
                |figures| figures.favoured_success,
                [Some(0.99); 2],
            )],
        }],
    };
    if spread == Spread::LongTailed {
        // A hundredth of its jobs can never be in time, so it is published without targets.
        cells.iter_mut().flat_map(|cell| &mut cell.measures).for_each(|measure| measure.targets = [None; 2]);
    }
    cells
}
