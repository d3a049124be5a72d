//! The cut-off to tell callers, when the pressure is that of a queue or of slots.
//!
//! The shedder's own depth jumps with every request. Callers act on a cut-off some round trips later, and would swing
//! between flooding the service and starving it. So this one comes from counts: the capacity is what was accepted over
//! how busy that kept the service, and the cut-off is where the demand just fits it. Each request says which cut-off it
//! has passed, so the demand that callers refuse is counted too, and the delay makes no difference.

use std::collections::VecDeque;

use crate::base::atomic::Shared;
use crate::base::clock::{Clock, Moment, Nanos};
use crate::base::sync::Mutex;
use crate::request::chain::{Cutoff, Demand};
use crate::request::priority::Priority;

const TICK: Nanos = Nanos::from_millis(50);
/// The window reaches back until it holds enough requests, within these bounds.
const WINDOW: (Nanos, Nanos) = (Nanos::from_millis(500), Nanos::from_millis(1500));
const ENOUGH: f64 = 500.0;
/// A few more are asked for than fit, so that the service is not idle between them.
const SURPLUS: f64 = 1.02;

#[derive(Clone, Copy, Default)]
struct Counts {
    demand: Demand,
    arrived: f64,
    refused: f64,
    /// The sum over arrivals of the share of the capacity that was in use.
    busy: f64,
    /// The highest cut-off that the service has really applied.
    peak: Cutoff,
}

impl Counts {
    fn add(&mut self, other: &Self) {
        self.demand.0.iter_mut().zip(other.demand.0).for_each(|(demand, other)| *demand += other);
        self.arrived += other.arrived;
        self.refused += other.refused;
        self.busy += other.busy;
        self.peak = self.peak.max(other.peak);
    }

    fn accepted(&self) -> f64 {
        (self.arrived - self.refused).max(0.0)
    }

    fn cutoff(&self) -> Cutoff {
        let room = SURPLUS * self.accepted() / (self.busy / self.arrived.max(1.0)).max(0.05);
        // Important requests can wait in the queue, so chance alone must not turn them away.
        let chance = 3.0 * room.sqrt() + 3.0;
        let important = Cutoff::at(Priority::HIGH.rank() as f64);
        match (self.demand.cutoff_for(room), self.demand.cutoff_for(room + chance)) {
            (cutoff, _) if cutoff <= important => cutoff,
            (_, lenient) => lenient.max(important),
        }
    }
}

pub(super) struct Forecast {
    clock: Clock,
    /// The newest first, each with the time at which it began.
    ticks: Mutex<VecDeque<(Moment, Counts)>>,
    cutoff: Shared<Cutoff>,
}

impl Forecast {
    pub(super) fn new() -> Self {
        Self { clock: Clock::new(), ticks: Mutex::default(), cutoff: Shared::default() }
    }

    pub(super) fn cutoff(&self) -> Cutoff {
        self.cutoff.get()
    }

    pub(super) fn count_arrival(&self, priority: Priority, passed: Cutoff, busy: f64, applied: Cutoff) {
        self.count(|counts| {
            counts.demand.add(priority, passed);
            counts.arrived += 1.0;
            counts.busy += busy;
            counts.peak = counts.peak.max(applied);
        });
    }

    /// `applied` is a cut-off that would have refused the request.
    pub(super) fn count_refusal(&self, applied: Cutoff) {
        self.count(|counts| {
            counts.refused += 1.0;
            counts.peak = counts.peak.max(applied);
        });
    }

    fn count(&self, count: impl FnOnce(&mut Counts)) {
        let (now, mut ticks) = (self.clock.now(), self.ticks.lock());
        let since = ticks.front().map_or(Nanos::CENTURY, |&(began, _)| now - began);
        if since >= TICK {
            ticks.retain(|&(began, _)| now - began < WINDOW.1);
            ticks.push_front((now, Counts::default()));
        }
        let Some((_, latest)) = ticks.front_mut() else { return };
        count(latest);
        // The first refusal of an overload does not wait for the next tick.
        if since >= TICK || (latest.refused == 1.0 && self.cutoff() == Cutoff::NONE) {
            let window = window(&ticks, now);
            let ceiling = if window.refused > 0.0 { window.peak } else { window.peak.min(self.cutoff()) };
            self.cutoff.set(window.cutoff().min(ceiling).max(opened(self.cutoff(), since)));
        }
    }
}

fn window(ticks: &VecDeque<(Moment, Counts)>, now: Moment) -> Counts {
    let mut window = Counts::default();
    for (began, counts) in ticks {
        if window.accepted() >= ENOUGH && now - *began > WINDOW.0 {
            break;
        }
        window.add(counts);
    }
    window
}

/// The lowest that a cut-off can go within `time`. The demand of a priority that was refused whole is not known, so the
/// share that passes at most doubles in each tick.
fn opened(cutoff: Cutoff, time: Nanos) -> Cutoff {
    let ticks = time.min(WINDOW.1).over(TICK) as usize;
    Cutoff::at((0..ticks).fold(cutoff.depth(), |depth, _| {
        let share = depth.ceil() - depth;
        (depth - share - 1.0 / 32.0).max(depth.ceil() - 1.0).max(0.0)
    }))
}
