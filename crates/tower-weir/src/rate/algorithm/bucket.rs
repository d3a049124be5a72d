//! The token bucket, as the generic cell rate algorithm: its whole state is the time at which it is full again.

use super::words::Words;
use crate::base::clock::{Moment, Nanos};

const FRACTION_BITS: u32 = 64;
/// From here up, dropping an interval's fraction of a nanosecond changes the rate by less than 0.001%.
const COARSE: u128 = 100_000 << FRACTION_BITS;

/// A moment in 2^-64 ns, so that fractions of a token carry over at any rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
// So that a usage of any kind need not be aligned to 16 bytes.
#[repr(Rust, packed(8))]
pub(crate) struct FineMoment(u128);

impl From<Moment> for FineMoment {
    #[inline]
    fn from(moment: Moment) -> Self {
        Self(u128::from(moment.0) << FRACTION_BITS)
    }
}

impl FineMoment {
    #[inline]
    pub(crate) fn ceil(self) -> Moment {
        Moment((self.0.saturating_add(u64::MAX.into()) >> FRACTION_BITS) as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bucket {
    /// The time that one token takes to return, in 2^-64 ns. Never 0.
    interval: u128,
    /// The time that the burst takes to return.
    depth: u128,
    burst: u64,
}

impl Bucket {
    pub(crate) fn new(count: u64, period: Nanos, burst: u64) -> Self {
        let exact = (u128::from(period.0) << FRACTION_BITS) / u128::from(count.max(1));
        // Round down: after a whole period, the whole count must be back.
        let interval = if exact >= COARSE { exact >> FRACTION_BITS << FRACTION_BITS } else { exact.max(1) };
        let burst = if count == 0 { 0 } else { burst };
        Self { interval, depth: interval.saturating_mul(burst.into()), burst }
    }

    /// A bucket of no tokens has no rate. It goes on refilling as `previous` did, so that reopening it loses nothing.
    pub(crate) fn following(self, previous: &Self) -> Self {
        if self.burst == 0 { Self { interval: previous.interval, ..self } } else { self }
    }

    #[inline]
    fn span(&self, tokens: u64) -> u128 {
        self.interval.saturating_mul(tokens.into())
    }

    /// The time that `tokens` take to return.
    pub(crate) fn time_for(&self, tokens: u64) -> Nanos {
        FineMoment(self.span(tokens)).ceil() - Moment::ZERO
    }

    /// How many tokens return in `time`.
    pub(crate) fn tokens_in(&self, time: Nanos) -> u64 {
        u64::try_from((u128::from(time.0) << FRACTION_BITS) / self.interval).unwrap_or(u64::MAX)
    }

    /// This bucket in one word of state, if its interval is whole nanoseconds.
    pub(crate) fn whole(&self) -> Option<WholeBucket> {
        let is_whole = self.interval as u64 == 0 && self.burst > 0;
        is_whole.then(|| WholeBucket { interval: self.time_for(1), depth: self.time_for(self.burst) })
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.burst
    }

    #[inline]
    pub(crate) fn earliest(&self, full_at: &FineMoment, now: Moment, cost: u64) -> Moment {
        FineMoment(full_at.0.saturating_sub(self.depth.saturating_sub(self.span(cost)))).ceil().max(now)
    }

    #[inline]
    pub(crate) fn charge(&self, full_at: &mut FineMoment, at: Moment, cost: u64) {
        // `earliest` rounds up. Starting from the rounded time would lose that fraction with every request.
        let start = if full_at.ceil() < at { at.into() } else { *full_at };
        full_at.0 = start.0.saturating_add(self.span(cost));
    }

    pub(crate) fn refund(&self, full_at: &mut FineMoment, amount: u64) {
        full_at.0 = full_at.0.saturating_sub(self.span(amount));
    }

    pub(crate) fn spent(&self, full_at: &FineMoment, now: Moment) -> u64 {
        let missing = full_at.0.saturating_sub(FineMoment::from(now).0).div_ceil(self.interval);
        u64::try_from(missing).unwrap_or(u64::MAX)
    }

    pub(crate) fn adopt(&self, previous: &Self, full_at: &mut FineMoment, now: Moment) {
        let now = FineMoment::from(now).0;
        let owed = full_at.0.saturating_sub(now);
        let part = (owed % previous.interval) as f64 / previous.interval as f64;
        let whole = self.interval.saturating_mul(owed / previous.interval);
        let converted = whole.saturating_add((part * self.interval as f64) as u128);
        // A deep cut must not shut a key out for longer than the old rate would have taken to refill it.
        full_at.0 = now.saturating_add(converted.min(owed.saturating_add(self.depth)));
    }
}

/// A [`Bucket`] whose state is a plain [`Moment`], and so fits an atomic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct WholeBucket {
    interval: Nanos,
    depth: Nanos,
}

impl WholeBucket {
    /// When `cost` fits, and when the bucket is then full again. `None` if it never fits.
    #[inline]
    pub(crate) fn book(&self, full_at: Moment, now: Moment, cost: u64) -> Option<(Moment, Moment)> {
        let span = self.interval.times(cost);
        let slack = Nanos(self.depth.0.checked_sub(span.0)?);
        Some(((full_at - slack).max(now), full_at.max(now) + span))
    }
}

impl Words for FineMoment {
    fn write(&self, words: &mut Vec<u64>) {
        words.extend([(self.0 >> FRACTION_BITS) as u64, self.0 as u64]);
    }

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        Some(Self(u128::from(words.next()?) << FRACTION_BITS | u128::from(words.next()?)))
    }
}
