//! How much a request or a feature matters.

use std::fmt;

/// How much a request or a feature matters. The more important compares greater.
///
/// [`PriorityShedLayer`](crate::PriorityShedLayer) puts it in a request's extensions, where every queue further in
/// reads it. Your own middleware may do the same. A request without one is `NORMAL`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Priority(u8);

impl Priority {
    /// Never shed, and first in every queue.
    pub const CRITICAL: Self = Self(4);
    /// Ahead of ordinary traffic.
    pub const HIGH: Self = Self(3);
    /// Ordinary traffic.
    pub const NORMAL: Self = Self(2);
    /// Gives way to ordinary traffic.
    pub const LOW: Self = Self(1);
    /// Nobody is waiting for it, so it is the first to go.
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
