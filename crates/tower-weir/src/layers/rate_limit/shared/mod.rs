//! Overrides that hold on every instance of a limit.

mod applied;
mod follower;
mod handle;
mod value;

pub(super) use applied::Applied;
pub(super) use follower::{Follower, PlanCheck};
pub use handle::{OverrideError, SharedOverrides};
pub use value::Override;
