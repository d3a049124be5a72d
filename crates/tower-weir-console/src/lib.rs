#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod builder;
mod changes;
mod config;
mod console;
mod control;
mod guard;
mod layers;
mod page;
mod problem;
mod routes;
mod shared;
mod status;
mod token;
mod words;

pub use builder::ConsoleBuilder;
pub use config::ConfigError;
pub use console::Console;
