//! The name, the server and the expiry of the item that holds a budget.

use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use tower_weir::store::Call;

/// The `1` is the version of the names.
const PREFIX: &str = "weir:limit:1:";
/// Memcached's clock ticks once a second, so an item can go up to a second early.
const TICK_SECONDS: u64 = 2;
/// Memcached reads a greater expiry as a Unix time.
const MAX_RELATIVE_SECONDS: u64 = 30 * 86_400;
/// A Unix time is read on Memcached's clock, which may be ahead of ours.
const SKEW_SECONDS: u64 = 3600;
const NEVER: u64 = 0;

/// A hash of the limit, the plan and the key, so that no user's bytes reach the protocol.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ItemId([u8; 32]);

impl ItemId {
    pub(crate) fn of(call: &Call) -> Self {
        // Names never hold a zero byte.
        Self(Sha256::digest([call.limit().as_bytes(), call.plan().as_bytes(), call.key()].join(&0)).into())
    }

    pub(crate) fn name(&self) -> String {
        let digits = self.0.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        PREFIX.chars().chain(digits.filter_map(|digit| char::from_digit(digit.into(), 16))).collect()
    }

    /// The item lives on the server that ranks highest. The order of the list then does not matter, and a server that
    /// joins or leaves moves only its own items.
    pub(crate) fn rank(&self, url: &str) -> [u8; 32] {
        Sha256::new().chain_update(self.0).chain_update(url).finalize().into()
    }
}

/// What to tell Memcached, so that an item stays for at least `keep_for`.
pub(crate) fn expiry(keep_for: Duration) -> u64 {
    let seconds = keep_for.as_secs() + 1 + TICK_SECONDS;
    if seconds <= MAX_RELATIVE_SECONDS {
        return seconds;
    }
    let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() + seconds + SKEW_SECONDS;
    // The protocol has no date after January 2038.
    if i32::try_from(date).is_ok() { date } else { NEVER }
}
