//! Degrade.

mod bounds;
mod fallback;
mod grades;
mod grpc;
mod last_good;
mod privacy;
mod rig;
