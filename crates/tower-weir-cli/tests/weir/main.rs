//! The `weir` command, run as an operator would run it.

mod check;
mod damage;
mod fields;
mod formats;
mod layers;
mod report;
mod rig;
mod suggestions;
