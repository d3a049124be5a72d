//! The shapes of overload and of health that an adaptive limit must hold, each for any size.

use std::ops::Range;
use std::time::Duration;

use super::scenario::{Conditions, Discipline, Instance, Scenario, Spread};
use super::tally::Figures;

/// The size of a shape. Every time in a shape is a multiple of the service time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    pub(super) instances: usize,
    pub(super) backend: Conditions,
}

/// What the adaptive limit must reach in a shape.
#[derive(Clone, Copy, Debug)]
pub(super) enum Goal {
    /// The least goodput, and the least share of VIPs served.
    Serve(f64, f64),
    /// The greatest share of requests that are not served.
    RefuseAtMost(f64),
    /// No limit can help, so the shape is only reported.
    None,
}

impl Goal {
    pub(super) fn is_met_by(self, figures: Figures) -> bool {
        match self {
            Self::Serve(goodput, vips) => figures.goodput >= goodput && figures.favoured_success >= vips,
            Self::RefuseAtMost(share) => figures.unserved <= share,
            Self::None => true,
        }
    }
}

/// No collapse that lasts.
const SURVIVE: Goal = Goal::Serve(0.8, 0.8);
/// The backend stays useful, but some instances starve.
const UNFAIR: Goal = Goal::Serve(0.8, 0.4);
pub(super) const FLEET: Goal = Goal::Serve(0.95, 0.99);
pub(super) const ROUTES: Goal = Goal::Serve(0.9, 0.97);
pub(super) const THRASHING: Goal = Goal::Serve(0.75, 0.99);
pub(super) const CHANGE: Goal = Goal::RefuseAtMost(0.02);
pub(super) const COLD_START: Goal = Goal::RefuseAtMost(0.05);

impl Size {
    pub(super) fn new(instances: usize, workers: usize, millis: u64, load: f64) -> Self {
        Self { instances, backend: Conditions::new(workers, Duration::from_millis(millis), load) }
    }

    fn time(self, service_times: u32) -> Duration {
        self.backend.service_time * service_times
    }

    fn span(self, service_times: Range<u32>) -> Range<Duration> {
        self.time(service_times.start)..self.time(service_times.end)
    }

    /// The load is there from the first moment.
    pub(super) fn cold(self, measured: Range<u32>) -> Scenario {
        Scenario {
            instances: vec![Instance::PLAIN; self.instances],
            ..Scenario::new(self.backend, self.span(measured))
        }
    }

    /// The load follows 300 service times at half of the capacity.
    pub(super) fn warm(self, measured: Range<u32>) -> Scenario {
        self.changing(self.backend.at_load(0.5), 300, self.backend, measured)
    }

    fn changing(self, start: Conditions, at: u32, changed: Conditions, measured: Range<u32>) -> Scenario {
        Scenario { start, changes: vec![(self.time(at), changed)], ..self.cold(measured) }
    }

    pub(super) fn two_routes(self) -> Scenario {
        Scenario { start: Conditions { slow_share: 0.1, ..self.backend }, ..self.cold(150..450) }
    }

    pub(super) fn thrashing(self, penalty: f64) -> Scenario {
        Scenario { discipline: Discipline::Thrashing { penalty }, ..self.cold(600..1800) }
    }

    /// Calls become `factor` times as slow, and arrive as before.
    pub(super) fn latency_step(self, factor: f64) -> Scenario {
        let slower = self.backend.changed(|it| it.service_time = it.service_time.mul_f64(factor));
        self.changing(self.backend, 120, slower, 120..150)
    }

    /// The slow route goes from 5% to 50% of the calls, which then make the load. They arrive at one rate throughout.
    pub(super) fn mix_shift(self) -> Scenario {
        let after = Conditions { slow_share: 0.5, ..self.backend };
        self.changing(after.changed(|it| it.slow_share = 0.05), 150, after, 150..200)
    }
}

impl Scenario {
    pub(super) fn cancelling(self) -> Self {
        Self { discipline: Discipline::Cancelling, ..self }
    }

    fn with_each(mut self, change: impl Fn(u32, &mut Instance)) -> Self {
        (0..).zip(&mut self.instances).for_each(|(index, instance)| change(index, instance));
        self
    }
}

pub(super) struct Shape {
    pub(super) name: &'static str,
    pub(super) goal: Goal,
    pub(super) scenario: Scenario,
}

pub(super) fn all() -> Vec<Shape> {
    let one = |load| Size::new(1, 20, 50, load).cold(400..1200);
    let eight = Size::new(8, 32, 100, 3.0);
    let (warm, cold) = (|| eight.warm(2000..3000).cancelling(), || eight.cold(600..1200).cancelling());
    let skewed = |millis: u64| cold().with_each(|index, it| it.clock_skew = Duration::from_millis(millis) * index);
    let halving = |size: Size, measured| {
        let half = size.backend.changed(|it| it.workers /= 2);
        let changes = vec![(size.time(300), size.backend), (size.time(1000), half), (size.time(1600), size.backend)];
        Scenario { changes, ..size.warm(measured).cancelling() }
    };
    let neighbour = |weight| {
        let mut scenario = warm().with_each(|_, it| it.weight = 5);
        scenario.instances.push(Instance { weight, is_protected: false, ..Instance::PLAIN });
        scenario
    };
    let restarts = |measured| {
        eight.warm(measured).cancelling().with_each(|index, it| it.replaced_at = Some(eight.time(600 + 100 * index)))
    };
    let slower = eight.backend.changed(|it| it.service_time = it.service_time.mul_f64(1.5));
    let ramp = (1..=40).map(|step| (eight.time(25 * step), eight.backend.at_load(0.5 + f64::from(step) / 40.0)));
    let steady_mix = {
        let size = Size::new(1, 32, 200, 0.6);
        Scenario { start: Conditions { slow_share: 0.05, ..size.backend }, ..size.mix_shift() }
    };
    let shapes = [
        ("one_2x", Goal::Serve(0.99, 0.99), one(2.0)),
        ("one_8x", Goal::Serve(0.99, 0.99), one(8.0)),
        ("one_10x", Goal::Serve(0.99, 0.9), one(10.0)),
        ("fleet_4", FLEET, Size::new(4, 32, 100, 1.5).warm(2000..3000)),
        ("fleet_8", FLEET, warm()),
        ("fleet_32", FLEET, Size::new(32, 128, 100, 3.0).warm(2000..3000).cancelling()),
        ("fleet_4_cold", FLEET, Size::new(4, 32, 100, 1.5).cold(600..1200)),
        ("fleet_8_cold", FLEET, cold()),
        ("fleet_32_cold", FLEET, Size::new(32, 128, 100, 3.0).cold(600..1200).cancelling()),
        ("two_routes", ROUTES, Size::new(1, 16, 200, 3.0).two_routes()),
        ("thrashing", THRASHING, Size::new(1, 4, 50, 3.0).thrashing(1.0)),
        ("cold_start", COLD_START, Size::new(1, 200, 500, 0.6).cold(0..16)),
        ("latency_step", CHANGE, Size::new(1, 400, 500, 0.2).latency_step(2.0)),
        ("mix_shift", CHANGE, Size::new(1, 32, 200, 0.6).mix_shift()),
        ("mix_shift_same_load", CHANGE, steady_mix),
        ("healthy_fleet", CHANGE, Size { backend: eight.backend.at_load(0.7), ..eight }.cold(0..3000)),
        ("surge_5x", Goal::Serve(0.9, 0.99), Size::new(1, 20, 50, 5.0).warm(300..360)),
        ("surge_10x", Goal::Serve(0.9, 0.8), Size::new(1, 20, 50, 10.0).warm(300..360)),
        ("surge_fleet", SURVIVE, eight.warm(300..360).cancelling()),
        ("slow_ramp", SURVIVE, Scenario { changes: ramp.collect(), ..eight.warm(1000..1600).cancelling() }),
        ("capacity_halved", SURVIVE, halving(eight, 1100..1600)),
        ("capacity_back", SURVIVE, halving(eight, 1700..2200)),
        ("slower_under_load", SURVIVE, Scenario { changes: vec![(eight.time(400), slower)], ..eight.cold(700..1200) }),
        ("hot_instance", SURVIVE, warm().with_each(|index, it| it.weight = if index == 0 { 10 } else { 1 })),
        ("during_restarts", SURVIVE, restarts(600..1400)),
        ("after_restarts", SURVIVE, restarts(1800..2400)),
        ("clocks_close", SURVIVE, skewed(70)),
        ("clocks_unrelated", UNFAIR, Scenario { measured: warm().measured, ..skewed(1_234_567) }),
        ("more_instances", SURVIVE, Size::new(32, 16, 100, 3.0).cold(600..1200).cancelling()),
        ("many_more_instances", UNFAIR, Size::new(32, 8, 100, 3.0).cold(600..1200).cancelling()),
        ("lognormal", SURVIVE, Scenario { spread: Spread::Lognormal, ..warm() }),
        ("lognormal_cold", SURVIVE, Scenario { spread: Spread::Lognormal, ..cold() }),
        ("queue_1", SURVIVE, Scenario { queue_wait: 1, ..warm() }),
        ("queue_20", SURVIVE, Scenario { queue_wait: 20, ..warm() }),
        ("neighbour", SURVIVE, neighbour(8)),
        ("neighbour_overloads", Goal::None, neighbour(40)),
        ("hour", FLEET, eight.warm(35_000..36_300).cancelling()),
    ];
    shapes.into_iter().map(|(name, goal, scenario)| Shape { name, goal, scenario }).collect()
}
