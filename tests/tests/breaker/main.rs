//! The circuit breaker.

mod bad_grpc;
mod bad_http;
mod bodies;
mod control;
mod deadlines;
mod judging;
mod keys;
mod pushback;
mod recovery;
mod rig;
mod tripping;
mod uploads;
