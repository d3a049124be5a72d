//! The concurrency limit, its queue, deadlines, adaptive limits and shedding, in paused time.

mod adaptive;
mod crowd;
mod deadlines;
mod hang_ups;
mod keys;
mod limit;
mod queue;
mod shedding;
