//! A limit that finds the backend's capacity by itself.

mod aimd;
mod algorithm;
mod calm;
mod controller;
mod custom;
mod estimate;
mod gradient;
mod probe;
mod schedule;
mod settings;
mod start;
mod window;

pub(super) use algorithm::is_crowded;
pub use algorithm::{Algorithm, Outcome, Sample};
pub(super) use controller::{Controller, Tuning};
pub use settings::Adaptive;
