//! A place in line.

use std::ops::Range;

/// The places below this are drawn by lot, before the opening. Numbered places follow them.
const DRAWS: u64 = 1 << 40;

/// A lower place is served first. All are below 2^53, so Lua holds them exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place(pub(crate) u64);

impl Place {
    /// Behind every visitor.
    pub(crate) const END: Self = Self(1 << 52);

    pub(crate) fn numbered(number: u64) -> Self {
        Self(DRAWS.saturating_add(number))
    }

    pub(crate) fn drawn(lot: u64) -> Self {
        Self(lot % DRAWS)
    }

    pub(crate) fn number(self) -> Option<u64> {
        self.0.checked_sub(DRAWS)
    }

    /// Its number, or for a drawn place its likely number among those that were given out `early`.
    pub(crate) fn likely_number(self, early: &Range<u64>) -> u64 {
        self.number().unwrap_or_else(|| {
            let count = u128::from(early.end.saturating_sub(early.start));
            early.start + (count * u128::from(self.0) / u128::from(DRAWS)) as u64
        })
    }

    /// True for one place in `weight`. The golden ratio spreads them evenly, even over every second or third place.
    pub(crate) fn is_sampled(self, weight: u64) -> bool {
        self.0.wrapping_mul(0x9E37_79B9_7F4A_7C15).checked_mul(weight).is_some()
    }
}
