//! How much a request or a feature matters.

use std::fmt;

/// How important a request or a feature is. A more important priority compares as greater.
///
/// [`PriorityShedLayer`](crate::PriorityShedLayer) puts the priority in a request's extensions, where every queue
/// further in reads it. Your own middleware can set it in the same way. A request without one is `NORMAL`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Priority(u8);

impl Priority {
    /// The highest priority. It goes first in every queue, and is never shed because of this service's own load.
    pub const CRITICAL: Self = Self(4);
    /// Goes ahead of ordinary traffic.
    pub const HIGH: Self = Self(3);
    /// Ordinary traffic. This is the default.
    pub const NORMAL: Self = Self(2);
    /// Waits behind ordinary traffic, and is shed before it.
    pub const LOW: Self = Self(1);
    /// The lowest priority, for work that nobody is waiting for. It is shed first.
    pub const BACKGROUND: Self = Self(0);

    pub(crate) const LEVELS: usize = 5;

    /// From 0 for the least important to `LEVELS - 1`.
    pub(crate) fn rank(self) -> usize {
        self.0.into()
    }
}

impl Default for Priority {
    fn default() -> Self {
        Self::NORMAL
    }
}

impl fmt::Debug for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["BACKGROUND", "LOW", "NORMAL", "HIGH", "CRITICAL"][self.rank()])
    }
}

/// Marks a request that was admitted on its priority's guaranteed share, so that no queue starves it after all.
#[derive(Clone, Copy)]
pub(crate) struct Guaranteed;
