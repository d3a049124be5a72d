//! The line's state and arithmetic. It has no lock, I/O or clock.
//!
//! Tickets hold the places, so the line itself is a counter, a token bucket for the door, and a fixed-size shortlist of
//! the visitors at the front who are still polling. A visitor may enter when the bucket has a token for them and for
//! everyone on the shortlist ahead of them. Those who stop polling drop off the shortlist, and so cost nothing.

mod exchange;
mod place;
mod shortlist;
mod state;
mod view;

pub(crate) use exchange::{Grant, Order, Reply, Report, Survey};
pub(crate) use place::Place;
pub(crate) use shortlist::Shortlist;
pub(crate) use state::Line;
pub(crate) use view::{GRACE, Standing, View};
