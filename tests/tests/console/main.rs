//! The console's API and guards, through its router.

mod controls;
mod guards;
mod ids;
mod keys;
mod mounting;
mod record;
mod rig;
mod status;
