//! What holds for every layer: the mechanism, the protocols and the refusals.

#[macro_use]
mod each;

mod bodies;
mod chain;
mod composition;
mod custom;
mod enforcement;
mod hooks;
mod own_refusals;
mod panics;
mod protocols;
mod readiness;
mod rebuild;
mod rebuild_breaker;
mod rebuild_pressure;
mod rebuild_queues;
mod rebuild_rates;
mod refusals;
mod refused_keys;
mod rules;
mod settings;
mod sizes;
mod stack;
mod waiters;
