#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod builder;
mod changes;
mod console;
mod control;
mod guard;
mod layers;
mod page;
mod problem;
mod routes;
mod status;
mod token;
mod words;

pub use builder::{BuildError, ConsoleBuilder};
pub use console::Console;
