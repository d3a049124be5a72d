//! Services that call each other: what travels down with a request, and back with its reply.

mod context;
mod cutoffs;
mod front_door;
mod retries;
mod rig;
mod third_parties;
mod trust;
