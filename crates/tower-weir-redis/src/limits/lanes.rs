//! Batching without a timer. A lane has one batch in flight, and the calls that arrive meanwhile make up the next.
//! A budget keeps to one lane, so its calls take effect in order.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;

use super::sender::{Sender, Waiter};

/// With a few lanes the server works on one batch while the next is being gathered.
const LANES_TO_ONE_SERVER: u64 = 4;
/// A script holds up the server's other clients, for a few milliseconds at this size.
const MAX_BATCH: usize = 256;
const MAX_WAITING: usize = 16_384;

#[derive(Default)]
pub(super) struct Lanes {
    /// A lane is here for as long as a task is sending its calls.
    waiting: Mutex<HashMap<LaneId, VecDeque<Waiter>>>,
    hasher: RandomState,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum LaneId {
    Shared(u64),
    /// On a cluster one script can reach only one slot, and a node that hangs must not hold up the others.
    Budget(String),
}

impl Lanes {
    pub(super) fn join(self: &Arc<Self>, sender: &Arc<Sender>, waiter: Waiter) {
        let id = match sender.redis.enforces_slots() {
            true => LaneId::Budget(waiter.budget.clone()),
            false => LaneId::Shared(self.hasher.hash_one(&waiter.budget) % LANES_TO_ONE_SERVER),
        };
        let mut waiting = self.waiting.lock();
        match waiting.get_mut(&id) {
            Some(line) if line.len() < MAX_WAITING => line.push_back(waiter),
            Some(_) => waiter.answer(Err(format!("{MAX_WAITING} calls are already waiting for Redis").into())),
            None => {
                waiting.insert(id.clone(), [waiter].into());
                drop(waiting);
                tokio::spawn(Lane { lanes: self.clone(), id: Some(id) }.drain(sender.clone()));
            }
        }
    }
}

/// The duty to send one lane's calls. Dropped with its runtime, it frees the lane for a caller on another.
struct Lane {
    lanes: Arc<Lanes>,
    id: Option<LaneId>,
}

impl Lane {
    async fn drain(mut self, sender: Arc<Sender>) {
        while let Some(batch) = self.next_batch() {
            sender.send(batch).await;
        }
    }

    fn next_batch(&mut self) -> Option<Vec<Waiter>> {
        let mut waiting = self.lanes.waiting.lock();
        let line = waiting.get_mut(self.id.as_ref()?)?;
        if line.is_empty() {
            waiting.remove(&self.id.take()?);
            return None;
        }
        Some(line.drain(..line.len().min(MAX_BATCH)).collect())
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if let Some(id) = &self.id {
            self.lanes.waiting.lock().remove(id);
        }
    }
}
