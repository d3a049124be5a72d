//! What a store must do to keep overrides for a fleet.

use std::pin::Pin;
use std::time::Duration;

use super::error::StoreError;

/// The future that the methods of an [`OverrideStore`] return.
pub type OverrideFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Shared storage for each limit's [overrides](crate::rate_limit::SharedOverrides).
///
/// It is a map from keys to opaque values, with a feed of changes that every instance polls. The limiter encodes and
/// decodes the values, and takes care of timeouts.
pub trait OverrideStore: Send + Sync + 'static {
    /// Sets or removes one entry, and returns true.
    ///
    /// If the limit would then have more than `most` unexpired entries, it changes nothing and returns false.
    fn write<'a>(&'a self, limit: &'a str, entry: OverrideEntry, most: usize) -> OverrideFuture<'a, bool>;

    /// Returns the next page of entries that were set or removed since `cursor`. An empty cursor starts from the
    /// beginning.
    fn read<'a>(&'a self, limit: &'a str, cursor: &'a str) -> OverrideFuture<'a, OverridePage>;
}

/// One key's override, or its removal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OverrideEntry {
    /// The key, encoded as in [`Call::key`](super::Call::key).
    pub key: Vec<u8>,
    /// The encoded override, at most 512 bytes. It is `None` if the entry is removed or has expired.
    pub value: Option<Vec<u8>>,
    /// How long from now until the entry expires, at most 100 years. `None` means never.
    pub expires_in: Option<Duration>,
}

/// One page of changes, as returned by [`OverrideStore::read`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OverridePage {
    /// The current state of each entry that has changed.
    pub entries: Vec<OverrideEntry>,
    /// The cursor for the next read. It must not be empty.
    pub cursor: String,
    /// Whether this page starts a full listing, because the cursor was empty or is no longer valid. The reader then
    /// drops every entry that is not on this page or a following one.
    pub starts_over: bool,
    /// Whether another page is ready.
    pub has_more: bool,
}
