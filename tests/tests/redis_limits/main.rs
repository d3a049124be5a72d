//! Rate limits on real Redis servers, beyond what the conformance suite asks of every store.

mod agreement;
mod batches;
mod faults;
mod keys;
mod overrides;
mod prepaid;
mod processes;
mod rig;
mod shortcut;
