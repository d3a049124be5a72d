//! Stock on real Redis servers.

mod contract;
mod crowd;
mod failover;
mod faults;
mod opening;
mod restocking;
mod rig;
