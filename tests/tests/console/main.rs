//! The console's API and guards, through its router.

mod controls;
mod guards;
mod ids;
mod keys;
mod look_up;
mod mounting;
mod plans;
mod record;
mod reloads;
mod rig;
mod status;
