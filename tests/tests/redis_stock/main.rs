//! Stock on real Redis servers.

mod contract;
mod crowd;
mod faults;
mod opening;
mod rig;
