//! What is simulated: a backend, the instances in front of it, and the traffic that they get.

use std::ops::Range;
use std::time::Duration;

/// How long a caller waits for a reply, in service times.
pub(crate) const CLIENT_DEADLINE: u32 = 10;
pub(crate) const VIP_SHARE: f64 = 0.1;
/// The longest wait in a limit's queue, in service times, unless a scenario says otherwise.
pub(super) const QUEUE_WAIT: u32 = 4;
/// The slow route takes this many times as long as the quick one.
pub(super) const ROUTE_RATIO: u32 = 100;

/// How service times are spread. Each has a mean of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Spread {
    Constant,
    /// From 0.5 to 1.5.
    Uniform,
    Exponential,
    /// With a sigma of 1.
    Lognormal,
    /// 90% take 0.4, 9% take 4, and 1% take 28, which is past any deadline.
    LongTailed,
}

impl Spread {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Constant => "constant",
            Self::Uniform => "uniform",
            Self::Exponential => "exponential",
            Self::Lognormal => "lognormal",
            Self::LongTailed => "long_tailed",
        }
    }

    pub(crate) fn draw(self, random: &mut fastrand::Rng) -> f64 {
        match (self, random.f64()) {
            (Self::Constant, _) => 1.0,
            (Self::Uniform, uniform) => 0.5 + uniform,
            (Self::Exponential, uniform) => -(1.0 - uniform).ln(),
            (Self::Lognormal, uniform) => {
                let normal = (-2.0 * (1.0 - uniform).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
                (normal - 0.5).exp()
            }
            (Self::LongTailed, ..0.9) => 0.4,
            (Self::LongTailed, ..0.99) => 4.0,
            (Self::LongTailed, _) => 28.0,
        }
    }
}

/// What a backend does with more calls than it has workers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Discipline {
    /// Serves in order of arrival, and finishes work whose caller has gone.
    Pool,
    /// A pool that drops such work.
    Cancelling,
    /// Shares its c workers among all n calls, at `1 / (1 + penalty * (n / c - 1))` of their speed.
    Thrashing { penalty: f64 },
}

/// All that can change during a run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Conditions {
    pub(super) workers: usize,
    /// The mean time of the slow route.
    pub(super) service_time: Duration,
    /// The rest of the calls take the quick route.
    pub(super) slow_share: f64,
    /// Arrivals, as a multiple of the capacity under these conditions.
    pub(super) load: f64,
}

impl Conditions {
    pub(super) fn new(workers: usize, service_time: Duration, load: f64) -> Self {
        Self { workers, service_time, slow_share: 1.0, load }
    }

    pub(super) fn at_load(self, load: f64) -> Self {
        Self { load, ..self }
    }

    /// Changes the backend or the mix, while calls arrive as before.
    pub(super) fn changed(self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self;
        change(&mut changed);
        changed.at_load(self.arrivals_per_second() / changed.capacity_per_second())
    }

    pub(super) fn arrivals_per_second(self) -> f64 {
        self.load * self.capacity_per_second()
    }

    fn capacity_per_second(self) -> f64 {
        let mean_share = self.slow_share + (1.0 - self.slow_share) / f64::from(ROUTE_RATIO);
        self.workers as f64 / (self.service_time.as_secs_f64() * mean_share)
    }
}

/// One copy of the service.
#[derive(Clone, Copy, Debug)]
pub(super) struct Instance {
    /// Its part of the arrivals, relative to the others'.
    pub(super) weight: u32,
    /// How far its wall clock is ahead.
    pub(super) clock_skew: Duration,
    /// When a new process, which has learned nothing, takes its place.
    pub(super) replaced_at: Option<Duration>,
    /// An unprotected instance is a neighbour: its calls count in the goodput, but its VIPs are not ours.
    pub(super) is_protected: bool,
}

impl Instance {
    pub(super) const PLAIN: Self =
        Self { weight: 1, clock_skew: Duration::ZERO, replaced_at: None, is_protected: true };
}

#[derive(Clone, Debug)]
pub(super) struct Scenario {
    /// The callers' patience and the queue's wait count from its service time.
    pub(super) start: Conditions,
    pub(super) changes: Vec<(Duration, Conditions)>,
    pub(super) discipline: Discipline,
    pub(super) spread: Spread,
    pub(super) instances: Vec<Instance>,
    /// In service times.
    pub(super) queue_wait: u32,
    /// Without tenants, the favoured requests are VIPs. With them, they are those of the quiet tenants.
    pub(super) has_tenants: bool,
    /// The spans whose arrivals are counted, each by itself.
    pub(super) measured: Vec<Range<Duration>>,
    pub(super) seed: u64,
}

impl Scenario {
    /// One instance in front of a pool.
    pub(super) fn new(start: Conditions, measured: Range<Duration>) -> Self {
        Self {
            start,
            changes: Vec::new(),
            discipline: Discipline::Pool,
            spread: Spread::Uniform,
            instances: vec![Instance::PLAIN],
            queue_wait: QUEUE_WAIT,
            has_tenants: false,
            measured: vec![measured],
            seed: 1,
        }
    }

    pub(super) fn conditions_at(&self, time: Duration) -> Conditions {
        self.changes.iter().rfind(|(at, _)| *at <= time).map_or(self.start, |(_, conditions)| *conditions)
    }

    pub(super) fn max_wait(&self) -> Duration {
        self.start.service_time * self.queue_wait
    }
}
