//! The circuit breaker.

mod control;
mod judging;
mod keys;
mod recovery;
mod rig;
mod tripping;
