//! The quotas that a key's requests bring with them.

use std::sync::Arc;

use crate::base::clock::Moment;
use crate::rate::plan::Plan;

/// While a request holds this, its key's quotas are not forgotten, so that it is settled against them.
#[derive(Clone, Default)]
pub(crate) struct QuotaHold(Arc<()>);

/// What a key's latest request brought. It works as an override, but takes a place in the key table and leaves it when
/// the key is idle.
pub(super) struct Carried {
    pub(super) plan: Arc<Plan>,
    pub(super) hold: QuotaHold,
    pub(super) seen: Moment,
    /// Whether a true override stands in its place.
    pub(super) is_overruled: bool,
}

impl Carried {
    pub(super) fn is_held(&self) -> bool {
        Arc::strong_count(&self.hold.0) > 1
    }
}
