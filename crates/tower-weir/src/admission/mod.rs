//! Level 3: the one service, future and body behind every layer.
//!
//! A layer is a [`Gate`]: it says go, wait or no. "Go" may yield a permit, with which the gate later hears how the
//! request ended. A `Passage` takes one request through one gate or through several.

#![allow(missing_debug_implementations, private_interfaces, reason = "only sealed traits can name these types")]

mod answer;
mod body;
mod builder_macros;
mod common;
mod entry;
mod exit;
mod forward;
mod future;
mod gate;
mod layer_macro;
mod passage;
mod urgency;

pub(crate) use answer::Answers;
pub use body::ResponseBody;
pub(crate) use builder_macros::{common_settings, key_settings, urgency_settings};
pub use common::Enforcement;
pub(crate) use common::{Common, CommonSettings, Mode};
pub(crate) use future::Parked;
pub use future::ResponseFuture;
pub(crate) use gate::{BodyEnd, Gate, Gates, Handle, OneGate, Stay, Verdict, Visit};
pub(crate) use layer_macro::layer;
pub(crate) use urgency::Urgency;
