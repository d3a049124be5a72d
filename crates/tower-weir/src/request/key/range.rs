//! Ranges of addresses, as people write them.

use std::net::IpAddr;

use ipnet::IpNet;

use super::Key;
use crate::base::config::{ConfigError, Subject};

/// Returns a key that stands for every client in an address range, such as `10.0.0.0/8` or `2001:db8::/32`.
///
/// Pass it to a rate limit's `allow`, `deny`, `quotas_for` or `clear_override`, alone or as part of a pair. It fails if
/// the text is neither a range nor an address.
///
/// If several overrides match a client, the one for its own key wins, and then the one for the narrowest range.
///
/// ```
/// use std::net::Ipv4Addr;
/// use std::time::Duration;
/// use tower_weir::{Quota, RateLimiter, key};
///
/// let limiter = RateLimiter::builder().quota(Quota::exact(5, Duration::from_secs(60))).build()?;
/// limiter.deny(key::range("192.0.2.0/24")?)?;
/// assert!(limiter.try_acquire(Ipv4Addr::new(192, 0, 2, 7), 1).is_err());
/// # Ok::<(), tower_weir::ConfigError>(())
/// ```
pub fn range(range: impl AsRef<str>) -> Result<Key, ConfigError> {
    let text = range.as_ref();
    let subject = Subject { kind: "key", name: text };
    parse(text).map(Key::range).ok_or_else(|| subject.error("range", "is not valid; write it like 10.0.0.0/8"))
}

/// A range, or one address.
pub(super) fn parse(text: &str) -> Option<IpNet> {
    let text = text.trim();
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()
}

/// The key for text that is meant as a range, since it has an address before a slash.
pub(super) fn in_text(text: &str) -> Option<Key> {
    text.trim().split_once('/')?.0.parse::<IpAddr>().ok()?;
    Some(parse(text).map_or_else(|| Key::unmatchable(text), Key::range))
}
