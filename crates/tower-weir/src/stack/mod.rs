//! Level 5: several layers as one.

pub(crate) mod any_layer;
