//! The default controller.
//!
//! Once a backend is full, more calls in flight only add latency, in proportion. So `load * baseline / latency` is this
//! instance's share of the capacity, and the limit is set a little above that. The baseline is the latency without
//! queueing. An instance that takes a queue for the baseline starves the others, who then do the same. So the baseline
//! is learned only where no queue should be: while the demand is met, and while the whole fleet holds back in a probe.

use super::algorithm::{Outcome, Range, Sample};
use super::calm::Calm;
use super::estimate::Estimate;
use super::probe::{Depth, Finding, Probe};
use super::schedule::Schedule;
use super::start::Start;
use super::window::{Reading, Window};
use crate::base::clock::{Moment, Nanos};

/// The latency to aim for, over the baseline. Noise adds to it, so that a bad reading does not idle the backend.
const HEADROOM: f64 = 1.08;
/// Latency under this many baselines shows no queue. The capacity may then be far above, so the limit grows quickly.
const NO_QUEUE: f64 = 1.04;
const GROWTH: f64 = 1.5;
/// No fleet that follows these rules keeps latency this many baselines high, so the baseline may be out of date.
const FAR: f64 = 3.0;
/// A limit holds calls back when this share of it is in use on average.
const REACHED: f64 = 0.85;
/// An overload is over after this many windows with room to spare and no queue.
const EASY_WINDOWS: u32 = 3;
/// The shares of wasted calls at which a backend is not healthy, and at which its latency says nothing any more.
const FAILING: f64 = 0.33;
const DOWN: f64 = 0.9;

enum Phase {
    Starting(Start),
    /// The demand is met.
    Calm(Calm),
    /// `next_probe` has the last window with it, to compare the probe with.
    Overloaded {
        next_probe: Option<(Moment, Reading)>,
        easy_windows: u32,
    },
    Probing(Probe),
}

const NEWLY_OVERLOADED: Phase = Phase::Overloaded { next_probe: None, easy_windows: 0 };

pub(crate) struct Gradient {
    pub(super) limit: f64,
    pub(super) range: Range,
    window: Window,
    phase: Phase,
    /// Means nothing while starting.
    baseline: Estimate,
    schedule: Schedule,
    is_demand_hidden: bool,
}

impl Gradient {
    pub(super) fn new(limit: f64, range: Range) -> Self {
        let (phase, baseline) = (Phase::Starting(Start::new(limit as usize)), Estimate::new(0.0, 0.0));
        Self {
            limit,
            range,
            window: Window::default(),
            phase,
            baseline,
            schedule: Schedule::new(),
            is_demand_hidden: false,
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit.round() as usize
    }

    fn set_limit(&mut self, limit: f64) {
        self.limit = self.range.clamp(limit);
    }

    /// A request has found the limit nearly reached.
    pub(super) fn crowded(&mut self, in_flight: usize, unanswered: usize, now: Moment) {
        match &mut self.phase {
            Phase::Calm(calm) => self.limit = self.range.clamp(calm.room_for(in_flight as f64, self.limit, now)),
            // Bodies that are still streaming will end by themselves.
            Phase::Probing(probe) if unanswered == 0 => probe.last_progress = now,
            Phase::Probing(probe) if probe.is_stuck(now) => {
                self.limit = self.range.clamp(probe.calm_limit.unwrap_or(probe.before.load));
                self.phase = NEWLY_OVERLOADED;
            }
            _ => {}
        }
    }

    pub(super) fn observe(&mut self, sample: Sample) {
        let (limit, now, mut usual) = (self.limit(), sample.ended, Some(self.baseline.mean));
        self.is_demand_hidden = sample.is_demand_hidden;
        // A backend that only fails has no latency to measure.
        let is_due = |probe: Moment| now >= probe && sample.outcome == Outcome::Success;
        match &mut self.phase {
            Phase::Starting(start) => {
                let had_succeeded = start.first_latency().is_some();
                self.limit = self.range.clamp(self.limit + start.slots_earned(sample, limit));
                usual = start.first_latency();
                // The failures before the first success had nothing to be judged by.
                if usual.is_some() && !had_succeeded {
                    self.window.clear();
                }
            }
            &mut Phase::Calm(Calm { next_probe, last, .. }) if is_due(next_probe) => {
                let mut probe = Probe::new(last, Depth::Deep, now);
                probe.calm_limit = Some(self.limit);
                return self.begin_step(probe, self.share(last));
            }
            Phase::Calm(calm) => calm.observe(sample),
            &mut Phase::Overloaded { next_probe: Some((due, last)), .. } if is_due(due) => {
                let depth = if self.schedule.is_in_doubt() { Depth::Deep } else { Depth::Shallow };
                // After a surprise the share may mean nothing.
                let load = if self.schedule.is_surprised() { last.load } else { self.share(last) };
                return self.begin_step(Probe::new(last, depth, now), load);
            }
            Phase::Overloaded { .. } => {}
            Phase::Probing(probe) => {
                if !probe.measures(sample, limit) {
                    return;
                }
            }
        }
        self.window.add(sample, usual);
        let is_over = match &self.phase {
            Phase::Probing(probe) if probe.depth != Depth::Upward => {
                probe.is_over(now) && self.window.is_representative()
            }
            Phase::Starting(start) => start.has_seen_enough() && self.window.is_full(),
            _ => self.window.is_full(),
        };
        if is_over {
            let reading = self.window.close();
            self.conclude(reading, now);
        }
    }

    fn conclude(&mut self, reading: Reading, now: Moment) {
        match std::mem::replace(&mut self.phase, NEWLY_OVERLOADED) {
            Phase::Probing(probe) if reading.wasted > DOWN => {
                self.set_limit(probe.before.load.min(self.limit.max(2.0)))
            }
            Phase::Probing(probe) => self.end_step(probe, reading, now),
            phase if reading.wasted > DOWN => self.back_off(phase, reading),
            Phase::Starting(start) => self.end_start(&start, reading, now),
            Phase::Calm(calm) => self.stay_calm(calm, reading, now),
            Phase::Overloaded { easy_windows, .. } => self.follow(easy_windows, reading, now),
        }
    }

    fn back_off(&mut self, phase: Phase, reading: Reading) {
        if let Phase::Starting(_) = phase {
            self.phase = phase;
            // Before any success, quick failures look like timeouts. Calls that hang at least fill the limit.
            if reading.load < 0.4 * self.limit {
                return;
            }
        }
        // With a single slot, one call that hangs would hide the backend's recovery.
        self.set_limit((self.limit.min(reading.load) / 2.0).max(self.limit.min(2.0)));
    }

    fn end_start(&mut self, start: &Start, reading: Reading, now: Moment) {
        let lower = start.lower_latency(reading);
        self.baseline = lower.unwrap_or(reading.latency);
        if (!start.was_light(reading) && (lower.is_some() || start.has_slowed())) || reading.wasted > FAILING {
            self.begin_step(Probe::new(reading, Depth::Deep, now), self.share(reading));
        } else {
            self.phase = Phase::Calm(Calm::new(reading));
        }
    }

    fn stay_calm(&mut self, mut calm: Calm, reading: Reading, now: Moment) {
        let (ratio, margin) = (reading.latency.over(self.baseline), reading.latency.margin(self.baseline));
        let (is_usual, is_reached) = (ratio <= 1.1 + 2.0 * margin, self.is_reached(reading));
        if !is_usual && (is_reached || reading.wasted > FAILING) {
            self.schedule.begin_overload();
            self.settle(self.share(reading), reading);
            return self.follow(0, reading, now);
        }
        if calm.has_dip_passed(reading.latency) {
            calm.next_probe = calm.next_probe.min(self.schedule.next_calm(reading, now));
        }
        if let Some(level) = calm.levelled_at(reading, is_usual).filter(|_| !is_reached) {
            self.baseline = self.baseline.with(level);
        }
        if is_reached && ratio < NO_QUEUE + margin {
            self.set_limit(self.limit * GROWTH);
        }
        self.phase = Phase::Calm(calm);
    }

    fn follow(&mut self, easy_windows: u32, reading: Reading, now: Moment) {
        let (ratio, margin) = (reading.latency.over(self.baseline), reading.latency.margin(self.baseline));
        let (share, is_reached) = (self.share(reading), self.is_reached(reading));
        // Callers who hold back leave a little room. Only a lot of it shows that their demand has fallen.
        let has_room = if self.is_demand_hidden { reading.load < 0.5 * self.limit } else { !is_reached };
        let is_easy = has_room && ratio < NO_QUEUE + margin;
        let easy_windows = if is_easy { easy_windows + 1 } else { 0 };
        if easy_windows >= EASY_WINDOWS {
            return self.phase = Phase::Calm(Calm::new(reading));
        }
        if ratio >= NO_QUEUE {
            // The part that rounding hides must count, or a small limit could never move.
            let target = self.limit_for(share * self.limit / self.limit.round(), reading);
            let target = if is_reached || target < reading.load { target } else { target.max(self.limit) };
            // A change that noise can explain is followed only halfway.
            let trust = if (target / reading.load).ln().abs() > 2.0 * reading.latency.error { 1.0 } else { 0.5 };
            self.set_limit((self.limit + trust * (target - self.limit)).max(reading.load.min(self.limit) / 2.0));
        } else if is_reached {
            self.set_limit(self.limit * GROWTH);
        }
        let due = self.schedule.next_overloaded(reading, self.baseline, share, now);
        // A probe would only hold up the return to calm, and under light traffic do so for ever.
        let next_probe = (easy_windows == 0).then_some((due, reading));
        self.phase = Phase::Overloaded { next_probe, easy_windows };
    }

    /// Holds the limit at the probe's part of `load`.
    fn begin_step(&mut self, probe: Probe, load: f64) {
        self.set_limit((probe.depth.factor() * load).floor());
        self.window.clear();
        self.phase = Phase::Probing(probe);
    }

    fn end_step(&mut self, probe: Probe, step: Reading, now: Moment) {
        let (old, before) = (self.baseline, probe.before);
        if let Some(limit) = probe.calm_limit {
            if !probe.has_relieved(step) {
                self.schedule.end_needless_probe();
                self.set_limit(limit);
                return self.phase = Phase::Calm(Calm::new(before));
            }
            self.schedule.hurry();
        }
        let may_rise = (self.schedule.is_surprised() || before.latency.over(old) > FAR) && before.wasted < FAILING;
        let can_go_lower = self.limit() > self.range.min;
        let finding = match self.schedule.has_settled() || probe.calm_limit.is_some() {
            true => probe.finding(step, old, self.is_reached(step), may_rise),
            false => probe.first_finding(step, can_go_lower),
        };
        self.baseline = match finding {
            Finding::Unclear(depth) => {
                let load = if depth == Depth::Upward { before.load.round() } else { self.limit };
                return self.begin_step(probe.next_step(step, depth, now), load);
            }
            Finding::Lower if can_go_lower => {
                let lower = if probe.depth == Depth::Deep { step.latency } else { old.with(step.latency) };
                // There may still be a queue in it, so the next step must count for more.
                self.baseline = if lower.mean == step.latency.mean { Estimate { error: 0.25, ..lower } } else { lower };
                self.schedule.hurry();
                return self.begin_step(probe.next_step(step, Depth::Deep, now), self.limit);
            }
            Finding::Lower | Finding::Agrees => old.with(step.latency),
            Finding::First(latency) | Finding::Higher(latency) => latency,
            Finding::Nothing => old,
        };
        self.schedule.end_probe();
        let mut share = self.share(before);
        if let Finding::Higher(_) = finding {
            // A backend that has only become slower has room for as many calls as before.
            share = share.max(self.schedule.settled_share);
            self.schedule.hurry();
        }
        // An expectation that is not met must go on to cause doubt.
        if !matches!(finding, Finding::Nothing) {
            self.settle(share, before);
        }
        self.set_limit(self.limit_for(share, before));
    }

    /// Notes the latency to expect from the limit that suits `share`.
    fn settle(&mut self, share: f64, reading: Reading) {
        let limit = self.range.clamp(self.limit_for(share, reading));
        let seen = if reading.load < 1.2 * limit { reading.latency.mean } else { Nanos::ZERO };
        self.schedule.settle(share, self.baseline.mean.scaled(limit / share).max(seen));
    }

    fn is_reached(&self, reading: Reading) -> bool {
        reading.load >= REACHED * self.limit.round()
    }

    /// How many of this instance's calls the backend works on at once.
    fn share(&self, reading: Reading) -> f64 {
        reading.load / reading.latency.over(self.baseline).max(1.0)
    }

    /// The root favours small shares, so that instances whose baselines differ a little still even out. It doubles
    /// when all slots go to important calls, so that the instance which needs more gets more.
    fn limit_for(&self, share: f64, reading: Reading) -> f64 {
        let headroom = HEADROOM + reading.latency.margin(self.baseline).min(0.3);
        share * headroom + 0.5 * (1.0 + reading.important.powi(2)) * share.sqrt()
    }
}
