//! Degrade.

mod bounds;
mod fallback;
mod grades;
mod grpc;
mod heads;
mod invalidation;
mod last_good;
mod merge;
mod mesh;
mod order;
mod privacy;
mod rig;
mod validation;
