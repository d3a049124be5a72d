//! The concurrency limit, its queue, deadlines, adaptive limits and shedding, in paused time.

mod adaptive;
mod crowd;
mod custom;
mod deadlines;
mod hang_ups;
mod keys;
mod limit;
mod permits;
mod plans;
mod queue;
mod shedding;
mod upgrades;
