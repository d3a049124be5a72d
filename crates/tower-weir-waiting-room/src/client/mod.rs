//! One instance's side of the line. It outlasts a rebuild.
//!
//! Without a store, or while the store is down, each request deals with a line in this process. With a store, one task
//! sends the requests' business in batches, and brings back the view from which those who must wait are answered.

mod batch;
mod courier;
mod instance;

pub(crate) use batch::{Ask, Given};
pub(crate) use courier::Client;
pub(crate) use instance::LineSettings;
