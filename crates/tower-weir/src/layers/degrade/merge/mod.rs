//! Merged reads: identical GETs that overlap make one call.
//!
//! The first is the leader, and its call is a flight. Those that arrive before its response's head are followers. They
//! wait for a copy of the reply, which they get only if the cache could have replayed it to them.

mod flights;
mod follower;
mod leader;
mod merger;
mod progress;

pub(super) use flights::Flights;
pub(super) use follower::{Follower, Parting};
pub(super) use leader::Leader;
pub(super) use merger::{Merger, Role};
pub(super) use progress::Failure;
