//! Policy files: what they can say, how they are refused, and what a reload keeps.

mod chain;
mod cost;
mod errors;
mod files;
mod format;
mod keys;
mod load;
mod mounting;
mod pressure;
mod registered;
mod reload;
mod rig;
mod room;
mod spelling;
mod succession;
mod watching;
