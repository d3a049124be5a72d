//! What a layer is set to. The oracles read these, and never ask the layer.

use std::time::Duration;

use tower_weir::degrade::Switch;
use tower_weir::{Enforcement, Priority, QueueOrder, Quota};

use crate::chance::Chance;

pub(crate) const KEYS: u8 = 4;
pub(crate) const PRIORITIES: [Priority; 5] =
    [Priority::BACKGROUND, Priority::LOW, Priority::NORMAL, Priority::HIGH, Priority::CRITICAL];

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) enforcement: Enforcement,
    pub(crate) ready_timeout: Duration,
    /// `None` for a layer without keys.
    pub(crate) max_keys: Option<usize>,
    pub(crate) kind: Kind,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Degrade(Degrade),
    Rate(Rate),
    Shed(Shed),
    Breaker(Breaker),
    Queue(Queue),
    Concurrency(Concurrency),
}

#[derive(Clone, Debug)]
pub(crate) struct Degrade {
    pub(crate) switch: Switch,
    pub(crate) grade: Priority,
    pub(crate) time_budget: Option<Duration>,
    pub(crate) fallback_takes: Option<Duration>,
    pub(crate) keeps_replies: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Rate {
    pub(crate) quotas: Vec<Quota>,
    pub(crate) line: Line,
    pub(crate) refunds: bool,
    pub(crate) tells_quota: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Shed {
    pub(crate) guarantees_low: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Breaker {
    pub(crate) minimum_calls: usize,
    pub(crate) time_window: Option<Duration>,
    pub(crate) failure_rate: f64,
    pub(crate) slow_call: Duration,
    pub(crate) timeout: Option<Duration>,
    pub(crate) open_for: Duration,
    pub(crate) probes: usize,
    pub(crate) ramp_up: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(crate) struct Queue {
    pub(crate) rate: (u64, Duration),
    pub(crate) without_delay: u64,
    pub(crate) line: Line,
}

#[derive(Clone, Debug)]
pub(crate) struct Concurrency {
    /// The limit, or the highest that an adaptive one may reach.
    pub(crate) limit: usize,
    pub(crate) control: Control,
    pub(crate) limit_per_key: usize,
    pub(crate) line: Line,
    pub(crate) hold_for: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Control {
    Fixed,
    Gradient,
    Aimd,
}

/// How many may wait, and for how long.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Line {
    pub(crate) capacity: usize,
    pub(crate) max_wait: Duration,
    pub(crate) order: QueueOrder,
}

impl Settings {
    pub(crate) fn random(chance: &mut Chance) -> Self {
        let kind = match chance.0.u8(..10) {
            0 => Kind::Degrade(Degrade::random(chance)),
            1 => Kind::Shed(Shed::random(chance)),
            2 | 3 => Kind::Rate(Rate::random(chance)),
            4 => Kind::Breaker(Breaker::random(chance)),
            5 | 6 => Kind::Queue(Queue::random(chance)),
            _ => Kind::Concurrency(Concurrency::random(chance)),
        };
        Self::around(kind, chance)
    }

    /// Settings for the same kind of layer. Half the time its limits stay, and so must what has been spent.
    pub(crate) fn successor(&self, chance: &mut Chance) -> Self {
        let kind = match &self.kind {
            kind if chance.one_in(2) => kind.clone(),
            Kind::Degrade(Degrade { switch, .. }) => {
                Kind::Degrade(Degrade { switch: *switch, ..Degrade::random(chance) })
            }
            Kind::Rate(_) => Kind::Rate(Rate::random(chance)),
            Kind::Shed(_) => Kind::Shed(Shed::random(chance)),
            Kind::Breaker(_) => Kind::Breaker(Breaker::random(chance)),
            Kind::Queue(_) => Kind::Queue(Queue::random(chance)),
            Kind::Concurrency(_) => Kind::Concurrency(Concurrency::random(chance)),
        };
        let new = Self::around(kind, chance);
        if chance.one_in(4) { new } else { Self { max_keys: self.max_keys, ..new } }
    }

    fn around(kind: Kind, chance: &mut Chance) -> Self {
        let takes_keys = !matches!(kind, Kind::Degrade(_) | Kind::Shed(_));
        let max_keys = chance.sometimes(2, |chance| chance.pick(&[2, 100, 100])).filter(|_| takes_keys);
        Self { enforcement: enforcement(chance), ready_timeout: chance.time(), max_keys, kind }
    }

    pub(crate) fn line(&self) -> Option<Line> {
        match self.kind {
            Kind::Rate(Rate { line, .. })
            | Kind::Queue(Queue { line, .. })
            | Kind::Concurrency(Concurrency { line, .. }) => Some(line),
            _ => None,
        }
    }
}

pub(crate) fn enforcement(chance: &mut Chance) -> Enforcement {
    chance.sometimes(5, |chance| chance.pick(&[Enforcement::Shadow, Enforcement::Off])).unwrap_or_default()
}

impl Degrade {
    pub(crate) fn random(chance: &mut Chance) -> Self {
        Self {
            switch: Switch::Auto,
            grade: chance.pick(&PRIORITIES),
            time_budget: chance.sometimes(2, Chance::time),
            fallback_takes: chance.sometimes(2, Chance::time),
            keeps_replies: chance.one_in(2),
        }
    }
}

impl Rate {
    pub(crate) fn random(chance: &mut Chance) -> Self {
        let line = Line::random(chance);
        Self {
            quotas: (0..chance.pick(&[1, 1, 2, 3])).map(|_| quota(chance)).collect(),
            line: if chance.one_in(2) { line } else { Line { max_wait: Duration::ZERO, ..line } },
            refunds: chance.one_in(5),
            tells_quota: chance.one_in(5),
        }
    }
}

fn quota(chance: &mut Chance) -> Quota {
    let (count, period) = (chance.count(12) as u64, chance.time());
    match chance.0.u8(..8) {
        0 | 1 => Quota::exact(count, period),
        2 => Quota::fixed_window(count, period),
        3 => Quota::sliding_window(count, period, chance.pick(&[2, 5, 10])),
        4 => Quota::smooth(count, period).burst(chance.0.u64(0..5)),
        5 => Quota::warming_up(count, period, chance.time()),
        _ => Quota::token_bucket(count, period).burst(chance.0.u64(1..8)),
    }
}

impl Shed {
    pub(crate) fn random(chance: &mut Chance) -> Self {
        Self { guarantees_low: chance.one_in(2) }
    }
}

impl Breaker {
    pub(crate) fn random(chance: &mut Chance) -> Self {
        Self {
            minimum_calls: chance.0.usize(1..6),
            time_window: chance.sometimes(2, Chance::time),
            failure_rate: chance.pick(&[0.2, 0.5, 1.0]),
            slow_call: chance.time(),
            timeout: chance.sometimes(3, Chance::time),
            open_for: chance.time(),
            probes: chance.0.usize(1..4),
            ramp_up: chance.sometimes(3, Chance::time),
        }
    }
}

impl Queue {
    pub(crate) fn random(chance: &mut Chance) -> Self {
        let rate = (chance.count(12) as u64, chance.time());
        Self { rate, without_delay: chance.pick(&[1, 1, 2, 5]), line: Line::random(chance) }
    }
}

impl Concurrency {
    pub(crate) fn random(chance: &mut Chance) -> Self {
        let limit = chance.count(6);
        let control = chance.sometimes(3, |chance| chance.pick(&[Control::Gradient, Control::Aimd]));
        let line = Line::random(chance);
        Self {
            limit,
            control: control.filter(|_| limit > 0).unwrap_or(Control::Fixed),
            limit_per_key: chance.count(8),
            line: if chance.one_in(4) { Line { capacity: 0, ..line } } else { line },
            hold_for: chance.sometimes(3, Chance::time),
        }
    }
}

impl Line {
    fn random(chance: &mut Chance) -> Self {
        let order = chance.pick(&[QueueOrder::Arrival, QueueOrder::Adaptive]);
        Self { capacity: chance.count(10), max_wait: chance.time() * chance.pick(&[1, 1, 5]), order }
    }
}
