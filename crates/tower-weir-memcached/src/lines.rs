//! The calls that wait for each item. One task serves an item's line, so a process never races with itself.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::Instant;
use tower_weir::store::{Answer, Call, StoreError};

use crate::item::ItemId;

const MAX_CALLS: usize = 65_536;

pub(crate) type Reply = Result<Answer, StoreError>;

pub(crate) struct Waiter {
    pub(crate) call: Call,
    pub(crate) reply: oneshot::Sender<Reply>,
    _place: OwnedSemaphorePermit,
}

impl Waiter {
    pub(crate) fn still_waits(&self) -> bool {
        !self.reply.is_closed() && Instant::now() < self.call.deadline()
    }
}

pub(crate) struct Lines {
    /// An item is here for as long as its [`Line`] lives.
    waiting: Mutex<HashMap<ItemId, Vec<Waiter>>>,
    places: Arc<Semaphore>,
}

impl Lines {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { waiting: Mutex::default(), places: Arc::new(Semaphore::new(MAX_CALLS)) })
    }

    /// Whoever starts a line gets it, and must see it served.
    pub(crate) fn join(
        self: &Arc<Self>,
        call: Call,
        reply: oneshot::Sender<Reply>,
    ) -> Result<Option<Line>, StoreError> {
        let place = self.places.clone().try_acquire_owned();
        let _place = place.map_err(|_| format!("{MAX_CALLS} calls are waiting for Memcached already"))?;
        let (item, waiter) = (ItemId::of(&call), Waiter { call, reply, _place });
        Ok(match self.waiting.lock().entry(item) {
            Entry::Occupied(mut line) => {
                line.get_mut().push(waiter);
                None
            }
            Entry::Vacant(line) => {
                line.insert(vec![waiter]);
                Some(Line { lines: self.clone(), item, is_open: true })
            }
        })
    }
}

pub(crate) struct Line {
    lines: Arc<Lines>,
    pub(crate) item: ItemId,
    is_open: bool,
}

impl Line {
    /// Adds the newcomers to `batch`. If that leaves it empty the line is closed, and this gives `false`.
    pub(crate) fn fill(&mut self, batch: &mut Vec<Waiter>) -> bool {
        let mut waiting = self.lines.waiting.lock();
        batch.extend(waiting.get_mut(&self.item).map(std::mem::take).unwrap_or_default());
        if batch.is_empty() {
            waiting.remove(&self.item);
            self.is_open = false;
        }
        self.is_open
    }
}

impl Drop for Line {
    /// A runtime that shuts down must not leave a line that nobody serves.
    fn drop(&mut self) {
        if self.is_open {
            let _abandoned = self.lines.waiting.lock().remove(&self.item);
        }
    }
}
