//! What a limit does without its store.

/// What a request meets when the store fails, or does not answer in time. Either way it is counted in
/// [`Stats::decided_without_store`](crate::Stats::decided_without_store).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenStoreDown {
    /// This process holds it to the same limits on its own, without knowing what was counted in the store.
    #[default]
    LimitLocally,
    /// It passes, and nothing is recorded for it.
    Allow,
    /// It is refused with a 503.
    Refuse,
}
