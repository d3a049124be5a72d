//! Where and when a booking was charged.

use crate::rate::plan::PlanId;
use crate::request::key::Key;
use crate::store::Stamp;

/// What it takes to correct a booking in the store, also after the key's override has changed.
#[derive(Clone)]
pub(crate) struct Receipt {
    pub(crate) key: Key,
    pub(super) first: (PlanId, Stamp),
    pub(super) second: Option<(PlanId, Stamp)>,
}
