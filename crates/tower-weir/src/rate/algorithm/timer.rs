//! What is allowed for late timers.

use crate::base::clock::Nanos;

/// Turns that were missed are made up for, but only this far back: more would be a burst.
pub(crate) const CATCH_UP: Nanos = Nanos::from_millis(50);
/// A request this soon after a late release shares in its catching up. It is often the same caller's next.
pub(crate) const AFTER_RELEASE: Nanos = Nanos::from_millis(2);
