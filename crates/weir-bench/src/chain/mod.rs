//! Three services in a row, of which the last is overloaded: the real layers in virtual time.

#[cfg(test)]
mod random_sizes;
mod services;
mod shape;
mod simulation;

use std::collections::BTreeMap;

use self::shape::Shape;
use self::simulation::Figures;
use crate::Outcome;
use crate::cases::Cases;
use crate::report::Unit;

const SHARE: Unit = Unit { name: "of the ideal", higher_is_better: true };
const SEEDS: u64 = 3;

/// A case's name, its load, the calls that each user makes, and its figure.
type Measure = (&'static str, u8, u32, fn(&Figures) -> f64);

const MEASURES: [Measure; 8] = [
    ("useful_work_3x", 3, 1, |figures| figures.useful_work),
    ("useful_work_8x", 8, 1, |figures| figures.useful_work),
    ("goodput_3x", 3, 1, |figures| figures.goodput),
    ("goodput_8x", 8, 1, |figures| figures.goodput),
    ("vip_8x", 8, 1, |figures| figures.vips),
    ("journeys_3x", 3, 4, |figures| figures.goodput),
    ("side_route_8x", 8, 1, |figures| figures.side_route),
    ("recovered_8x", 8, 1, |figures| figures.recovered),
];

const SHAPES: [(&str, &str, Shape); 6] = [
    ("", "40, 40 and 10 workers of 20 ms", Shape::USUAL),
    ("_fleet", "Four instances of each service", Shape { instances: 4, ..Shape::USUAL }),
    ("_fan_out", "The second service calls two", Shape { fans_out: true, ..Shape::USUAL }),
    ("_wide", "150, 150 and 50 workers of 8 ms", Shape::sized(150, 50, 8)),
    ("_slow", "30, 30 and 6 workers of 150 ms", Shape::sized(30, 6, 150)),
    (
        "_alone",
        "Without the chain's layers, so that each service sheds alone",
        Shape { cooperates: false, ..Shape::USUAL },
    ),
];

pub(crate) fn run(cases: &mut Cases<'_>) -> Outcome {
    for (suffix, heading, shape) in SHAPES {
        cases.heading(heading);
        let mut runs = BTreeMap::<_, Vec<Figures>>::new();
        for (name, load, calls, figure) in MEASURES {
            cases.case(&format!("{name}{suffix}"), SHARE, || {
                let runs = runs.entry((load, calls)).or_default();
                for seed in runs.len() as u64..SEEDS {
                    runs.push(simulation::run(&shape, load.into(), calls, seed)?);
                }
                Ok([runs.iter().map(figure).fold(f64::INFINITY, f64::min), 1.0])
            })?;
        }
    }
    Ok(())
}
