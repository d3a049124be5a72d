//! The order in which requests are refused, and the point in it below which they are.

use std::fmt;

use crate::base::atomic::Word;
use crate::request::priority::Priority;

const COHORTS: u16 = 10_000;
/// A priority that is refused in part keeps this share, so that no request stands for over a thousand.
const LEAST_SHARE: f64 = 0.001;

/// A request's place within its priority. The lowest are refused first, in every service alike.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cohort(u16);

impl Cohort {
    /// `place` is from 0 to 1.
    pub(crate) fn at(place: f64) -> Self {
        Self(((place * f64::from(COHORTS)) as u16).min(COHORTS - 1))
    }

    pub(crate) fn random() -> Self {
        Self(fastrand::u16(..COHORTS))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        text.parse().ok().filter(|&cohort| cohort < COHORTS).map(Self)
    }
}

impl fmt::Display for Cohort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How many priorities are refused: 2.25 is the lowest two, and the lowest quarter of the cohorts of the third.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cutoff(u16);

impl Cutoff {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const ALL: Self = Self(Priority::LEVELS as u16 * COHORTS);

    pub(crate) fn at(depth: f64) -> Self {
        Self((depth * f64::from(COHORTS)).round() as u16).min(Self::ALL)
    }

    pub(crate) fn depth(self) -> f64 {
        f64::from(self.0) / f64::from(COHORTS)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        text.parse().ok().filter(|depth| (0.0..=Self::ALL.depth()).contains(depth)).map(Self::at)
    }

    /// Whether it refuses some cohorts of this priority, and not others.
    pub(crate) fn splits(self, priority: Priority) -> bool {
        self.refuses(priority, Cohort(0)) && !self.refuses(priority, Cohort(COHORTS - 1))
    }

    pub(crate) fn refuses(self, priority: Priority, cohort: Cohort) -> bool {
        priority.rank() as u16 * COHORTS + cohort.0 < self.0
    }
}

impl fmt::Display for Cutoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.depth().fmt(f)
    }
}

impl Word for Cutoff {
    fn pack(self) -> u64 {
        self.0.into()
    }

    #[inline]
    fn unpack(bits: u64) -> Self {
        Self(bits as u16)
    }
}

/// How many requests of each priority would come if no caller refused any.
#[derive(Clone, Copy, Default)]
pub(crate) struct Demand(pub(crate) [f64; Priority::LEVELS]);

impl Demand {
    /// A request that has `passed` a cut-off also stands for those of its priority that did not.
    pub(crate) fn add(&mut self, priority: Priority, passed: Cutoff) {
        let share = (priority.rank() as f64 + 1.0 - passed.depth()).min(1.0);
        // With no share at all, the request came some other way, and stands for itself.
        self.0[priority.rank()] += if share > 0.0 { 1.0 / share.max(LEAST_SHARE) } else { 1.0 };
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|rank| self.0[rank] + other.0[rank]))
    }

    /// The cut-off that lets `room` requests pass, the most important first.
    pub(crate) fn cutoff_for(&self, mut room: f64) -> Cutoff {
        // A few of the next priority always pass, or nobody could tell when its demand falls.
        let trickle = 0.02 * room;
        for (rank, &demand) in self.0.iter().enumerate().rev() {
            if demand > room.max(trickle) {
                return Cutoff::at(rank as f64 + 1.0 - (room.max(trickle) / demand).max(LEAST_SHARE));
            }
            room -= demand;
        }
        Cutoff::NONE
    }
}
