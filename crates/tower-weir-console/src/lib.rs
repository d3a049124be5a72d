#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod builder;
mod changes;
mod config;
mod console;
mod control;
mod guard;
mod journal;
mod keys;
mod layers;
mod page;
mod problem;
mod rates;
mod routes;
mod settings;
mod shared;
mod shown;
mod source;
mod status;
mod token;
mod words;

pub use builder::ConsoleBuilder;
pub use config::ConfigError;
pub use console::Console;
