//! Concurrency limits that several instances share on real Redis servers.

mod faults;
mod rig;
mod settings;
mod sharing;
