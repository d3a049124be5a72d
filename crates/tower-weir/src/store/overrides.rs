//! What a store must do to keep overrides for a fleet.

use std::pin::Pin;
use std::time::Duration;

use super::error::StoreError;

/// What the methods of an [`OverrideStore`] give.
pub type OverrideFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Keeps each limit's [shared overrides](crate::rate_limit::SharedOverrides): a map from keys to values, whose changes
/// every instance can follow. The limiter writes and reads the values, and sees to deadlines.
pub trait OverrideStore: Send + Sync + 'static {
    /// Sets or removes one entry. It gives false, and changes nothing, if that would make more than `most` entries that
    /// have not expired.
    fn write<'a>(&'a self, limit: &'a str, entry: OverrideEntry, most: usize) -> OverrideFuture<'a, bool>;

    /// The next page of entries that were set or removed since `cursor`. An empty cursor starts from the beginning.
    fn read<'a>(&'a self, limit: &'a str, cursor: &'a str) -> OverrideFuture<'a, OverridePage>;
}

/// One key's override, or its removal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OverrideEntry {
    /// As in [`Call::key`](super::Call::key).
    pub key: Vec<u8>,
    /// At most 512 bytes. `None` if the entry is removed or has expired.
    pub value: Option<Vec<u8>>,
    /// How long from now until it expires, at most 100 years. `None` is never.
    pub expires_in: Option<Duration>,
}

/// What [`OverrideStore::read`] gives.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OverridePage {
    /// The present state of each entry that has changed.
    pub entries: Vec<OverrideEntry>,
    /// Where the next read goes on. It is not empty.
    pub cursor: String,
    /// The cursor was empty or can no longer be followed. An entry that is on neither this page nor the following ones
    /// is gone.
    pub starts_over: bool,
    /// Whether another page is ready.
    pub has_more: bool,
}
