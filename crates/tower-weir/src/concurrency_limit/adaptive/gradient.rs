//! The default controller.
//!
//! Once a backend is full, more requests in flight only add latency, in proportion. So `load * baseline / latency` is
//! its capacity, and the limit is set a little above that. All depends on the baseline, the latency without queueing.
//! It falls whenever less is seen. It rises only when less load has failed to bring latency down.

use super::window::{Finding, Point, Window};
use super::{Range, Sample};

/// The latency to aim for, over the baseline. Noise adds to it, so that a bad reading does not idle the backend.
const HEADROOM: f64 = 1.25;
/// The windows between probes. The gap doubles each time that a probe confirms the baseline.
const SHORTEST_GAP: u32 = 8;
const LONGEST_GAP: u32 = 128;
/// After this many windows at the lowest limit, a higher one is tried.
const FLOOR_PATIENCE: u32 = 8;

/// A probe that finds latency under this share of the baseline may not have reached the bottom yet.
const STILL_QUEUED: f64 = 0.78;

enum Phase {
    Steady,
    /// Latency is too high, and the limit is falling from `from`. `anchor` is the first window wholly in the trouble.
    Falling {
        from: f64,
        anchor: Option<Point>,
        at_floor: u32,
    },
    /// The limit is halved, again and again while that lowers latency. `full` is the window before.
    Probing {
        full: Point,
        found_lower: bool,
    },
}

pub(crate) struct Gradient {
    pub(super) limit: f64,
    pub(super) range: Range,
    window: Window,
    phase: Phase,
    baseline_nanos: Option<f64>,
    /// The average over recent windows in which the limit was not reached, and how many there have been.
    light_nanos: f64,
    light_windows: u32,
    has_probed: bool,
    has_timed_out: bool,
    probe_gap: u32,
    until_probe: u32,
}

impl Gradient {
    pub(super) fn new(limit: f64, range: Range) -> Self {
        Self {
            limit,
            range,
            window: Window::default(),
            phase: Phase::Steady,
            baseline_nanos: None,
            light_nanos: 0.0,
            light_windows: 0,
            has_probed: false,
            has_timed_out: false,
            probe_gap: SHORTEST_GAP,
            until_probe: 0,
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit.ceil() as usize
    }

    pub(super) fn observe(&mut self, sample: Sample) {
        let limit = match self.window.add(sample, self.baseline_nanos) {
            None => return,
            // Without a baseline, quick failures look like timeouts. Calls that hang at least fill the limit.
            Some(Finding::TimingOut { load }) if self.baseline_nanos.is_none() && load < 0.4 * self.limit => return,
            Some(Finding::TimingOut { load }) => {
                if !matches!(self.phase, Phase::Falling { .. }) {
                    self.phase = Phase::Falling { from: load, anchor: None, at_floor: 0 };
                }
                self.has_timed_out = true;
                self.limit.min(load) / 2.0
            }
            Some(Finding::Measured(point)) => {
                let baseline_nanos = *self.baseline_nanos.get_or_insert(point.latency_nanos);
                match self.phase {
                    Phase::Probing { full, found_lower } => self.after_probe(point, baseline_nanos, full, found_lower),
                    _ => self.follow(point, baseline_nanos),
                }
            }
        };
        self.limit = self.range.hold(limit);
    }

    fn follow(&mut self, point: Point, baseline_nanos: f64) -> f64 {
        let is_saturated = point.load > 0.9 * self.limit;
        let gradient = headroom(point) * baseline_nanos / point.latency_nanos;
        if !is_saturated && gradient > 1.0 - 2.0 * point.error {
            self.phase = Phase::Steady;
            self.learn_from_light_load(point, baseline_nanos);
            return self.limit.max(point.peak * gradient.min(2.0));
        }
        self.until_probe = self.until_probe.saturating_sub(1);
        // Timeouts cut latency short, and so hide that the first baseline was measured on a full backend.
        if !self.has_probed && (self.has_timed_out || point.unsuccessful > 0.05) && self.limit > self.range.min {
            return self.probe(point, point, false);
        }
        if point.latency_nanos < baseline_nanos * (1.1 + point.error) {
            // No sign of a queue, so the capacity may be far above.
            self.phase = Phase::Steady;
            self.baseline_nanos = Some(baseline_nanos.min(point.latency_nanos * (1.0 + 2.0 * point.error)));
            return self.limit * 1.6;
        }
        if gradient < 0.98
            && let Some(limit) = self.rebase_if_load_is_not_to_blame(point)
        {
            return limit;
        }
        if gradient >= 0.98 {
            self.phase = Phase::Steady;
        }
        // The first baseline may have been measured on a backend that was already full, so that probe cannot wait.
        if self.until_probe == 0 && (gradient > 0.8 || !self.has_probed) {
            return self.probe(point, point, false) * gradient.clamp(0.5, 1.0);
        }
        // A deviation that noise can explain is followed only halfway.
        let trust = if (gradient - 1.0).abs() > 2.0 * point.error { 1.0 } else { 0.5 };
        (self.limit + trust * (point.load * gradient - self.limit)).max(point.load / 2.0)
    }

    fn learn_from_light_load(&mut self, point: Point, baseline_nanos: f64) {
        const AVERAGED: u32 = 8;
        self.light_windows = self.light_windows.saturating_add(1);
        self.light_nanos += (point.latency_nanos - self.light_nanos) / f64::from(self.light_windows.min(AVERAGED));
        // The first windows only refine the first guess. After them, slowly growing queues must not raise it.
        let is_first_guess = self.light_windows <= AVERAGED;
        self.baseline_nanos =
            Some(if is_first_guess { self.light_nanos } else { baseline_nanos.min(self.light_nanos) });
    }

    /// Called while latency is too high. Gives a limit if the usual decrease is not the right one.
    fn rebase_if_load_is_not_to_blame(&mut self, point: Point) -> Option<f64> {
        let Phase::Falling { from, anchor, at_floor } = &mut self.phase else {
            self.phase = Phase::Falling { from: self.limit, anchor: None, at_floor: 0 };
            return None;
        };
        // Latency that is still rising makes an earlier window useless to compare with.
        if anchor.take_if(|earlier| is_worse(point, *earlier)).is_some() {
            return None;
        }
        let earlier = *anchor.get_or_insert(point);
        let relief = point.load / earlier.load;
        // Were it queueing, latency would have fallen as much as the load did.
        let is_unrelieved = relief < 0.75 && point.latency_nanos > earlier.latency_nanos * relief.powf(0.4);
        // Traffic that does not fill even the lowest limit cannot be lowered, and is no cause of a queue.
        let is_light = self.limit <= self.range.min && point.load < 0.8 * self.limit;
        if is_unrelieved || is_light {
            let limit = *from;
            (self.phase, self.baseline_nanos) = (Phase::Steady, Some(point.latency_nanos));
            (self.light_nanos, self.probe_gap) = (point.latency_nanos, SHORTEST_GAP);
            self.until_probe = SHORTEST_GAP;
            return Some(limit);
        }
        *at_floor += u32::from(self.limit <= self.range.min);
        if *at_floor < FLOOR_PATIENCE {
            return None;
        }
        // There is no lower load to compare with, so make a higher one.
        (*anchor, *at_floor) = (None, 0);
        self.window.skip(2.0 * self.limit);
        Some(2.0 * self.limit)
    }

    fn probe(&mut self, point: Point, full: Point, found_lower: bool) -> f64 {
        (self.phase, self.has_probed) = (Phase::Probing { full, found_lower }, true);
        self.window.skip(1.25 * point.load);
        point.load / 2.0
    }

    fn after_probe(&mut self, point: Point, baseline_nanos: f64, full: Point, found_lower: bool) -> f64 {
        let ratio = point.latency_nanos / baseline_nanos;
        let is_relieved = point.latency_nanos < 0.9 * full.latency_nanos;
        let baseline_nanos = match ratio {
            // Half the load is no quicker, so there was no queue. A window that missed a long tail had set it too low.
            _ if !is_relieved && point.load < 0.6 * full.load => {
                // One stall must not count in full.
                point.latency_nanos.min(2.0 * full.latency_nanos).midpoint(full.latency_nanos)
            }
            _ if ratio < (1.0 - 1.5 * point.error).max(STILL_QUEUED) => point.latency_nanos,
            // At the floor there may still be a queue.
            1.0.. if self.limit <= self.range.min && point.load > 0.6 * full.load => baseline_nanos,
            ..1.5 => baseline_nanos.midpoint(point.latency_nanos),
            _ => baseline_nanos,
        };
        (self.baseline_nanos, self.light_windows) = (Some(baseline_nanos), u32::MAX);
        self.light_nanos = baseline_nanos;
        if is_relieved && ratio < STILL_QUEUED && self.limit > self.range.min {
            return self.probe(point, full, true);
        }
        let is_confirmed = !found_lower && (ratio - 1.0).abs() < 0.05 + 2.0 * point.error;
        self.probe_gap = if is_confirmed { LONGEST_GAP.min(self.probe_gap * 2) } else { SHORTEST_GAP };
        (self.phase, self.until_probe) = (Phase::Steady, self.probe_gap);
        let limit = headroom(point) * full.load * baseline_nanos / full.latency_nanos;
        self.window.skip(limit);
        limit
    }
}

fn is_worse(point: Point, earlier: Point) -> bool {
    point.latency_nanos > earlier.latency_nanos * (1.1 + 2.0 * point.error)
}

fn headroom(point: Point) -> f64 {
    HEADROOM + 2.0 * point.error.min(0.25)
}
