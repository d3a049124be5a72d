#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[doc(hidden)]
pub mod survey;

mod builder;
mod document;
mod error;
mod file;
mod kind;
mod layers;
mod outgoing;
mod policy;
mod registry;
mod rehearsal;
mod stack;
mod stand_in;
mod syntax;
mod watch;

pub use builder::PolicyBuilder;
pub use error::PolicyError;
pub use policy::Policy;
pub use stack::{Stack, StackBody, StackFuture, StackService};
