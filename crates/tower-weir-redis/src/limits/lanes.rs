//! Which batch a call goes in. A budget keeps to one lane, so its calls take effect in order.

use std::sync::Arc;

use crc16::{State, XMODEM};
use tower_weir_batch::Batcher;

use super::sender::{MAX_BATCH, Sender, Waiter};

/// The server works on one batch while the other is being gathered. More lanes would only make the batches smaller.
const LANES_TO_ONE_SERVER: u16 = 2;
const MAX_WAITING: usize = 16_384;

#[derive(Default)]
pub(super) struct Lanes {
    batcher: Batcher<LaneId, Waiter>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum LaneId {
    Shared(u16),
    /// On a cluster one script can reach only one slot, and a node that hangs must not hold up the others.
    Budget(String),
}

impl Lanes {
    pub(super) fn join(&self, sender: &Arc<Sender>, waiter: Waiter) {
        let id = match sender.redis.enforces_slots() {
            true => LaneId::Budget(waiter.budget.clone()),
            false => LaneId::Shared(State::<XMODEM>::calculate(waiter.call.key()) % LANES_TO_ONE_SERVER),
        };
        match self.batcher.join(id, waiter, MAX_WAITING) {
            Ok(None) => {}
            Ok(Some(mut lane)) => {
                let (sender, mut batch) = (sender.clone(), Vec::new());
                tokio::spawn(async move {
                    while lane.fill(&mut batch, MAX_BATCH) {
                        let is_full = batch.len() == MAX_BATCH;
                        sender.send(std::mem::take(&mut batch)).await;
                        if !is_full {
                            sender.turns.let_callers_run().await;
                        }
                    }
                });
            }
            Err(waiter) => waiter.answer(Err(format!("{MAX_WAITING} calls are already waiting for Redis").into())),
        }
    }
}
