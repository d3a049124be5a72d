//! A replay's result, and the three ways to show it.

mod chart;
mod html;
mod model;
mod phrases;
mod text;

pub(crate) use html::html;
pub(crate) use model::{Callers, LayerReport, RefusedKey, Report, Step, SuggestedQuota, Suggestion, UnreadableLine};
pub(crate) use text::text;
