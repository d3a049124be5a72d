//! Merged reads.

mod failures;
mod mounting;
mod property;
mod rig;
mod sharing;
mod waits;
