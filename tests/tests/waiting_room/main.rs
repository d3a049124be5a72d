//! The waiting room, in paused time. Its fleets share a store in memory.

mod answers;
mod closing;
mod crowd;
mod fairness;
mod settings;
mod tickets;
