//! Degrade.

mod bounds;
mod fallback;
mod grades;
mod grpc;
mod heads;
mod last_good;
mod privacy;
mod rig;
