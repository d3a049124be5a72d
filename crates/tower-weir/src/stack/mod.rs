//! Level 5: several layers as one.

mod any_layer;
mod permits;
mod weir;

pub use any_layer::AnyLayer;
pub use weir::{Weir, WeirLayer};
