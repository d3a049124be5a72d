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
const WINDOW: (Nanos, Nanos) = (Nanos::from_millis(500), Nanos::from_secs(8));
const ENOUGH: f64 = 500.0;
/// If arrivals over one of these times are this many standard deviations from the window's rate, the load has changed,
/// and what came before is forgotten.
const RECENT: [Nanos; 2] = [Nanos::from_millis(300), Nanos::SECOND];
const CHANGE: f64 = 3.5;
/// A service that is less busy than this and refuses nothing takes all comers. Its few arrivals say little of the demand.
const IDLE: f64 = 0.5;
const IDLE_FOR: Nanos = Nanos::SECOND;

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
        self.demand = self.demand.plus(other.demand);
        self.arrived += other.arrived;
        self.refused += other.refused;
        self.busy += other.busy;
        self.peak = self.peak.max(other.peak);
    }

    fn accepted(&self) -> f64 {
        (self.arrived - self.refused).max(0.0)
    }

    fn is_idle(&self) -> bool {
        self.refused == 0.0 && self.busy <= IDLE * self.arrived
    }

    fn cutoff(&self) -> Cutoff {
        if self.is_idle() {
            return Cutoff::NONE;
        }
        let room = self.accepted() / (self.busy / self.arrived.max(1.0)).max(0.05);
        // Important requests can wait in the queue, so chance alone must not turn them away.
        let chance = 3.0 * room.sqrt() + 3.0;
        let important = Cutoff::at(Priority::HIGH.rank() as f64);
        match (self.demand.cutoff_for(room), self.demand.cutoff_for(room + chance)) {
            (cutoff, _) if cutoff <= important => cutoff,
            (_, lenient) => lenient.max(important),
        }
    }
}

/// With the time at which it began.
type Tick = (Moment, Counts);

pub(super) struct Forecast {
    clock: Clock,
    /// The newest first.
    ticks: Mutex<VecDeque<Tick>>,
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
            forget_the_past(&mut ticks, now);
            ticks.push_front((now, Counts::default()));
        }
        let Some((_, latest)) = ticks.front_mut() else { return };
        count(latest);
        // The first refusal of an overload does not wait for the next tick.
        if since >= TICK || (latest.refused == 1.0 && self.cutoff() == Cutoff::NONE) {
            let window = sum(ticks.iter());
            // It rises only on real refusals, and no higher than they went.
            let ceiling = if window.refused > 0.0 { window.peak.max(self.cutoff()) } else { self.cutoff() };
            self.cutoff.set(window.cutoff().min(ceiling).max(opened(self.cutoff(), since)));
        }
    }
}

fn sum<'a>(ticks: impl Iterator<Item = &'a Tick>) -> Counts {
    let mut sum = Counts::default();
    ticks.for_each(|(_, counts)| sum.add(counts));
    sum
}

fn forget_the_past(ticks: &mut VecDeque<Tick>, now: Moment) {
    let mut accepted = 0.0;
    ticks.retain(|(began, counts)| {
        let is_needed = now - *began < if accepted < ENOUGH { WINDOW.1 } else { WINDOW.0 };
        accepted += counts.accepted();
        is_needed
    });
    let Some(length) = ticks.back().map(|&(began, _)| now - began) else { return };
    let arrived = sum(ticks.iter()).arrived;
    let has_changed = |&recent: &Nanos| {
        let expected = arrived * recent.over(length);
        let seen = sum(ticks.iter().take_while(|&&(began, _)| now - began <= recent));
        // The start of a tick falls anywhere, which blurs the count by up to one tick's worth.
        let noise = CHANGE * expected.sqrt() + expected * TICK.over(recent);
        let has_dried_up = recent >= IDLE_FOR && seen.is_idle() && seen.arrived < 0.4 * expected;
        recent < length && ((seen.arrived - expected).abs() > noise || has_dried_up)
    };
    if let Some(recent) = RECENT.into_iter().find(has_changed) {
        ticks.retain(|&(began, _)| now - began <= recent);
    }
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
