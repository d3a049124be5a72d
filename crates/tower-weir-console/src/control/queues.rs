//! New bounds for a queue. What a request leaves out stays as it is.

use std::time::Duration;

use serde::Deserialize;
use tower_weir::{ConcurrencyLimitLayer, LeakyQueueLayer};

use super::difference::{Sides, around};
use super::limits::duration;
use crate::problem::Problem;
use crate::words;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewQueue {
    capacity: Option<usize>,
    max_wait_seconds: Option<f64>,
}

impl NewQueue {
    fn after(&self, (capacity, max_wait): (usize, Duration)) -> Result<(usize, Duration), Problem> {
        let capacity = self.capacity.unwrap_or(capacity);
        match duration("max_wait_seconds", self.max_wait_seconds, max_wait)? {
            Duration::ZERO if capacity > 0 => {
                Err(Problem::invalid("max_wait_seconds is 0, so nobody could wait; give a time, or a capacity of 0"))
            }
            max_wait => Ok((capacity, max_wait)),
        }
    }
}

pub(super) fn set_leaky(layer: &LeakyQueueLayer, new: &NewQueue) -> Result<Sides, Problem> {
    let bounds = || (layer.capacity(), layer.max_wait());
    let set = |(capacity, max_wait)| {
        layer.set_capacity(capacity);
        layer.set_max_wait(max_wait);
    };
    around(|| words::queue(bounds()), || new.after(bounds()).map(set))
}

pub(super) fn set_for_slots(layer: &ConcurrencyLimitLayer, new: &NewQueue) -> Result<Sides, Problem> {
    let set = |(capacity, max_wait)| layer.set_queue(capacity, max_wait);
    around(|| words::queue(layer.queue()), || new.after(layer.queue()).map(set))
}
