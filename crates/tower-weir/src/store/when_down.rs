//! What a limit does without its store.

/// What happens to a request when the store fails or times out.
///
/// Whichever you choose, the request is counted in
/// [`Stats::decided_without_store`](crate::Stats::decided_without_store).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenStoreDown {
    /// Each process enforces the same limits on its own, without knowing the usage in the store. This is the default.
    #[default]
    LimitLocally,
    /// The request passes, and is not counted against the limit.
    Allow,
    /// The request is refused with a 503.
    Refuse,
}
