//! The recent calls of one circuit, at a constant cost for each.

use std::collections::VecDeque;

use crate::base::clock::{Moment, Nanos};

/// A window of whole seconds, up to this many, has a bucket for each.
const MAX_SECOND_BUCKETS: u64 = 300;
const OTHER_BUCKETS: u64 = 60;

#[derive(Clone, Copy)]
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

impl From<Sample> for Tally {
    fn from(sample: Sample) -> Self {
        Self { calls: 1, failed: sample.failed.into(), slow: sample.slow.into() }
    }
}

impl Tally {
    pub(super) fn add(&mut self, part: Self) {
        self.calls += part.calls;
        self.failed += part.failed;
        self.slow += part.slow;
    }

    pub(super) fn is_healthy(self) -> bool {
        self.failed == 0 && self.slow == 0
    }

    /// As many samples, with the failed and the slow spread evenly among them.
    fn samples(self) -> impl Iterator<Item = Sample> {
        let is_among = move |part: u64, index: u64| {
            let before = |index: u64| u128::from(index) * u128::from(part) / u128::from(self.calls);
            before(index + 1) > before(index)
        };
        (0..self.calls)
            .map(move |index| Sample { failed: is_among(self.failed, index), slow: is_among(self.slow, index) })
    }

    fn subtract(&mut self, part: Self) {
        self.calls -= part.calls;
        self.failed -= part.failed;
        self.slow -= part.slow;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Span {
    Calls(usize),
    Time(Nanos),
}

/// How many buckets a time window has, and the length of each.
fn buckets_of(length: Nanos) -> (u64, Nanos) {
    let seconds = length.0 / Nanos::SECOND.0;
    let by_second = Nanos::from_secs(seconds) == length && seconds <= MAX_SECOND_BUCKETS;
    let count = if by_second { seconds.max(1) } else { OTHER_BUCKETS };
    (count, Nanos((length.0 / count).max(1)))
}

/// Only one of its two lists is used, by the span.
#[derive(Default)]
pub(super) struct Window {
    pub(super) tally: Tally,
    /// The span that the lists were filled under.
    span: Option<Span>,
    calls: VecDeque<Sample>,
    /// Each with its number since the clock started.
    buckets: VecDeque<(u64, Tally)>,
}

impl Window {
    pub(super) fn record(&mut self, span: Span, sample: Sample, now: Moment) {
        if self.span != Some(span) {
            self.refit(span, now);
        }
        match span {
            Span::Calls(size) => self.record_call(size, sample),
            Span::Time(length) => self.record_in_bucket(length, sample, now),
        }
        self.tally.add(sample.into());
    }

    fn record_call(&mut self, size: usize, sample: Sample) {
        self.calls.reserve_exact(size.saturating_sub(self.calls.len()));
        if self.calls.len() >= size
            && let Some(oldest) = self.calls.pop_front()
        {
            self.tally.subtract(oldest.into());
        }
        self.calls.push_back(sample);
    }

    /// Keeps the calls that the new span would hold. Those that were only counted are taken to have ended just now.
    #[cold]
    fn refit(&mut self, span: Span, now: Moment) {
        let mut old = std::mem::replace(self, Self { span: Some(span), ..Self::default() });
        let dated: Vec<(Moment, Tally)> = match old.span {
            Some(Span::Time(length)) => {
                let (_, step) = buckets_of(length);
                old.expire(length, now);
                old.buckets.iter().map(|&(number, tally)| (Moment(number * step.0), tally)).collect()
            }
            _ => vec![(now, old.tally)],
        };
        match span {
            Span::Time(length) => {
                let (_, step) = buckets_of(length);
                self.buckets = dated.iter().map(|&(time, tally)| (time.0 / step.0, tally)).collect();
                dated.iter().for_each(|&(_, tally)| self.tally.add(tally));
            }
            Span::Calls(size) => {
                let newest_first = old.buckets.iter().rev().flat_map(|(_, tally)| tally.samples());
                for sample in newest_first.chain(old.calls.into_iter().rev()).take(size) {
                    self.calls.push_front(sample);
                    self.tally.add(sample.into());
                }
            }
        }
    }

    /// Drops the buckets that have left the window, and gives the number of the present one.
    fn expire(&mut self, length: Nanos, now: Moment) -> u64 {
        let (count, step) = buckets_of(length);
        let current = now.0 / step.0;
        while let Some((_, gone)) = self.buckets.pop_front_if(|(number, _)| *number + count <= current) {
            self.tally.subtract(gone);
        }
        current
    }

    fn record_in_bucket(&mut self, length: Nanos, sample: Sample, now: Moment) {
        let current = self.expire(length, now);
        if self.buckets.back().is_none_or(|(number, _)| *number < current) {
            let (count, _) = buckets_of(length);
            self.buckets.reserve_exact((count as usize).saturating_sub(self.buckets.len()));
            self.buckets.push_back((current, Tally::default()));
        }
        if let Some((_, tally)) = self.buckets.back_mut() {
            tally.add(sample.into());
        }
    }

    /// Whether one more quick success would change nothing.
    pub(super) fn is_spotless(&self, span: Span) -> bool {
        matches!(span, Span::Calls(size) if self.calls.len() == size) && self.tally.is_healthy()
    }

    pub(super) fn clear(&mut self) {
        self.tally = Tally::default();
        self.calls.clear();
        self.buckets.clear();
    }
}
