//! Shuts out a key that has gone over its quota.

use crate::base::clock::{Moment, Nanos};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lockout {
    pub(crate) length: Nanos,
    /// A layer would hold a request for this long. If it refuses one that fits sooner, the key is not to blame.
    pub(crate) max_wait: Nanos,
}

/// One key's latest lockout. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Locked {
    pub(crate) until: Moment,
    /// The latest time at which the key was told to come back, which is past `until` if its quota takes longer to
    /// return. No other lockout starts before then, or trying again would put that time off.
    pub(crate) retry_at: Moment,
}

impl Lockout {
    /// The longest wait for quota that starts no lockout.
    pub(crate) fn tolerance(self, max_wait: Nanos, waits: bool) -> Nanos {
        if waits { max_wait.max(self.max_wait) } else { max_wait }
    }

    /// The lockout of a key that is refused `now`, and has quota again at `fits_at`.
    pub(crate) fn start(self, now: Moment, fits_at: Moment) -> Locked {
        let until = now + self.length;
        Locked { until, retry_at: until.max(fits_at) }
    }
}
