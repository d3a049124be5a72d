//! The recent calls of one circuit, at a constant cost for each.

use std::collections::VecDeque;

use crate::clock::{Moment, Nanos};

/// A window of whole seconds, up to this many, has a bucket for each.
const MAX_SECOND_BUCKETS: u64 = 300;
const OTHER_BUCKETS: u64 = 60;

#[derive(Clone, Copy, Default)]
pub(super) struct Sample {
    pub(super) failed: bool,
    pub(super) slow: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) calls: u64,
    pub(super) failed: u64,
    pub(super) slow: u64,
}

impl Tally {
    pub(super) fn add(&mut self, sample: Sample) {
        self.calls += 1;
        self.failed += u64::from(sample.failed);
        self.slow += u64::from(sample.slow);
    }

    fn subtract(&mut self, part: Self) {
        self.calls -= part.calls;
        self.failed -= part.failed;
        self.slow -= part.slow;
    }
}

#[derive(Clone, Copy)]
pub(super) enum Span {
    Calls(usize),
    Time(Nanos),
}

/// Only one of its two lists is used, by the span.
#[derive(Default)]
pub(super) struct Window {
    pub(super) tally: Tally,
    calls: VecDeque<Sample>,
    /// Each with its number since the clock started.
    buckets: VecDeque<(u64, Tally)>,
}

impl Window {
    pub(super) fn record(&mut self, span: Span, sample: Sample, now: Moment) {
        match span {
            Span::Calls(size) => self.record_call(size, sample),
            Span::Time(length) => self.record_in_bucket(length, sample, now),
        }
        self.tally.add(sample);
    }

    fn record_call(&mut self, size: usize, sample: Sample) {
        self.calls.reserve_exact(size.saturating_sub(self.calls.len()));
        if self.calls.len() >= size
            && let Some(oldest) = self.calls.pop_front()
        {
            self.tally.subtract(Tally { calls: 1, failed: oldest.failed.into(), slow: oldest.slow.into() });
        }
        self.calls.push_back(sample);
    }

    fn record_in_bucket(&mut self, length: Nanos, sample: Sample, now: Moment) {
        let seconds = length.0 / Nanos::SECOND.0;
        let by_second = Nanos::from_secs(seconds) == length && seconds <= MAX_SECOND_BUCKETS;
        let count = if by_second { seconds.max(1) } else { OTHER_BUCKETS };
        let current = now.0 / (length.0 / count).max(1);
        while let Some((_, gone)) = self.buckets.pop_front_if(|(number, _)| *number + count <= current) {
            self.tally.subtract(gone);
        }
        if self.buckets.back().is_none_or(|(number, _)| *number < current) {
            self.buckets.reserve_exact((count as usize).saturating_sub(self.buckets.len()));
            self.buckets.push_back((current, Tally::default()));
        }
        if let Some((_, tally)) = self.buckets.back_mut() {
            tally.add(sample);
        }
    }

    /// Whether one more quick success would change nothing.
    pub(super) fn is_spotless(&self, span: Span) -> bool {
        matches!(span, Span::Calls(size) if self.calls.len() == size) && self.tally.failed == 0 && self.tally.slow == 0
    }

    pub(super) fn clear(&mut self) {
        self.tally = Tally::default();
        self.calls.clear();
        self.buckets.clear();
    }
}
