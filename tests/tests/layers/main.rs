//! What holds for every layer: the mechanism, the protocols and the refusals.

#[macro_use]
mod each;

mod composition;
mod enforcement;
mod protocols;
mod readiness;
mod refusals;
mod refused_keys;
mod rules;
mod settings;
