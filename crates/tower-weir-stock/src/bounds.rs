//! The bounds that the checks keep, and that their errors name.

use std::time::Duration;

/// The longest buyer id, in bytes. Any e-mail address fits.
pub const MAX_BUYER_BYTES: usize = 256;
/// The shortest hold: remote stores count in milliseconds.
pub const MIN_HOLD: Duration = Duration::from_millis(1);
/// The longest hold: 365 days.
pub const MAX_HOLD: Duration = Duration::from_secs(365 * 86_400);
/// The longest id of a restock, in bytes.
pub const MAX_RESTOCK_ID_BYTES: usize = 128;
/// The most restocks of one sale. A stock keeps each one's id, so that it can recognise a repeat at any later time.
pub const MAX_RESTOCKS: usize = 100_000;
