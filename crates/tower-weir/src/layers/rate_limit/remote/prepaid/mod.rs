//! Quota that is booked in the store a batch at a time, and spent in this process.
//!
//! Nothing is spent before the store has charged it, so the total holds whatever becomes of this process.

pub(super) mod accounts;
mod batch;
mod demand;
mod spend;
