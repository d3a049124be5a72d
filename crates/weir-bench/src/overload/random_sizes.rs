//! The shapes must hold at any size, so these tests draw sizes, times and loads at random.
//!
//! `WEIR_SEEDS=0..200` draws more of them, and `WEIR_SEEDS=17` repeats one.

use std::ops::Range;

use super::scenario::{Scenario, VIP_SHARE};
use super::shapes::{self, CHANGE, COLD_START, FLEET, Goal, ROUTES, Size, THRASHING};
use super::stacks::Stack;

struct Draw(fastrand::Rng);

impl Draw {
    /// Evenly over the orders of magnitude.
    fn within(&mut self, range: Range<f64>) -> f64 {
        range.start * (range.end / range.start).powf(self.0.f64())
    }

    fn size(&mut self, instances: usize, workers: Range<f64>, load: Range<f64>) -> Size {
        Size::new(instances, self.within(workers) as usize, self.within(10.0..2000.0) as u64, self.within(load))
    }

    /// Up to 32 instances, each with 3 to 30 of at most 128 workers.
    fn fleet(&mut self) -> Size {
        let instances = self.within(2.0..33.0).floor();
        self.size(instances as usize, 3.0 * instances..(30.0 * instances).min(128.0), OVERLOAD)
    }
}

const OVERLOAD: Range<f64> = 1.2..12.0;
const HEALTHY: Range<f64> = 0.07..0.7;

fn seeds() -> Range<u64> {
    let number = |text: &str| text.parse::<u64>().expect("WEIR_SEEDS is a seed, or a range such as 0..200");
    std::env::var("WEIR_SEEDS").map_or(0..5, |text| match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    })
}

/// Beyond five times capacity the VIPs alone need over half of the backend, and at ten times all of it. They must then
/// get most of what there is for them.
fn at_load(goal: Goal, load: f64) -> Goal {
    match goal {
        Goal::Serve(goodput, vips) if load > 5.0 => {
            Goal::Serve(goodput, vips * 0.85 * (goodput / VIP_SHARE / load).min(1.0))
        }
        _ => goal,
    }
}

fn holds(goal: Goal, make: impl Fn(&mut Draw) -> Scenario) {
    let missed = |seed| {
        let scenario = Scenario { seed, ..make(&mut Draw(fastrand::Rng::with_seed(seed))) };
        let figures = Stack::Adaptive.run(&scenario).unwrap()[0];
        let (instances, last) = (scenario.instances.len(), scenario.conditions_at(std::time::Duration::MAX));
        (!at_load(goal, last.load).is_met_by(figures))
            .then(|| format!("seed {seed}: {instances} of {last:?} gave {figures:?}"))
    };
    let misses: Vec<String> = seeds().filter_map(missed).collect();
    assert!(misses.is_empty(), "{goal:?} was missed:\n{}", misses.join("\n"));
}

#[test]
fn one_instance_keeps_its_backend_busy_and_serves_its_vips() {
    holds(Goal::Serve(0.98, 0.99), |draw| draw.size(1, 4.0..100.0, OVERLOAD).cold(300..700));
}

#[test]
fn a_fleet_that_was_healthy_holds_under_overload() {
    holds(FLEET, |draw| draw.fleet().warm(700..1000).cancelling());
}

#[test]
fn a_fleet_that_starts_under_overload_finds_the_capacity() {
    holds(FLEET, |draw| draw.fleet().cold(600..900));
}

#[test]
fn routes_that_differ_a_hundredfold_share_one_limit() {
    holds(ROUTES, |draw| {
        let mut scenario = draw.size(1, 6.0..60.0, OVERLOAD).two_routes();
        scenario.start.slow_share = draw.within(0.05..0.5);
        scenario
    });
}

#[test]
fn a_backend_that_thrashes_is_kept_near_its_best() {
    holds(THRASHING, |draw| draw.size(1, 4.0..40.0, OVERLOAD).thrashing(draw.within(0.1..1.0)));
}

#[test]
fn a_cold_start_refuses_almost_nobody() {
    holds(COLD_START, |draw| draw.size(1, 50.0..700.0, HEALTHY).cold(0..16));
}

#[test]
fn a_step_in_latency_refuses_almost_nobody() {
    holds(CHANGE, |draw| {
        let (instances, factor) = (draw.within(1.0..10.0) as usize, draw.within(1.3..4.0));
        draw.size(instances, 80.0..800.0, HEALTHY.start / factor..HEALTHY.end / factor).latency_step(factor)
    });
}

#[test]
fn a_shift_to_slow_routes_refuses_almost_nobody() {
    holds(CHANGE, |draw| draw.size(1, 20.0..200.0, HEALTHY).mix_shift());
}

#[test]
fn a_fleet_rides_out_a_surge_and_recovers_from_restarts() {
    let shapes = shapes::all().into_iter().filter(|shape| ["surge_fleet", "after_restarts"].contains(&shape.name));
    let run = |shape: shapes::Shape| (shape.name, shape.goal, Stack::Adaptive.run(&shape.scenario).unwrap()[0]);
    let misses: Vec<_> = shapes.map(run).filter(|(_, goal, figures)| !goal.is_met_by(*figures)).collect();
    assert!(misses.is_empty(), "{misses:#?}");
}
