//! The bounds that the checks keep, and that their errors name.

use std::time::Duration;

/// The longest buyer id, in bytes. Any e-mail address fits.
pub const MAX_BUYER_BYTES: usize = 256;
/// The shortest hold: remote stores count in milliseconds.
pub const MIN_HOLD: Duration = Duration::from_millis(1);
/// The longest hold: 365 days.
pub const MAX_HOLD: Duration = Duration::from_secs(365 * 86_400);
