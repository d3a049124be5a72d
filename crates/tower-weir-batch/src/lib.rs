//! Groups calls into batches without a timer, for the stores of `tower-weir`.
//!
//! **Do not use this crate directly.** Its API changes with the needs of those stores.
//!
//! Calls are grouped in *lanes*. Each lane has one batch in flight, and the calls that arrive in the meantime form the
//! next batch. So a lone call is sent at once, and the calls of one lane take effect in order. The caller that opens a
//! lane must send its batches, from a task or a thread.
//!
//! ```
//! use tower_weir_batch::Batcher;
//!
//! let batcher = Batcher::default();
//! let Ok(Some(mut lane)) = batcher.join("lane", 1, 2) else { panic!("the first call opens the lane") };
//! assert!(matches!(batcher.join("lane", 2, 2), Ok(None)));
//! assert!(matches!(batcher.join("lane", 3, 2), Err(3)));
//!
//! let (mut batch, mut sent) = (Vec::new(), Vec::new());
//! while lane.fill(&mut batch, 100) {
//!     sent.push(std::mem::take(&mut batch));
//! }
//! assert_eq!(sent, [[1, 2]]);
//! assert!(matches!(batcher.join("lane", 4, 2), Ok(Some(_))));
//! ```

#![forbid(unsafe_code)]

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

/// Holds the waiting calls, of type `T`, in lanes that are identified by keys of type `K`. Clones share their lanes.
#[derive(Debug)]
pub struct Batcher<K, T>(Arc<Mutex<HashMap<K, VecDeque<T>>>>);

impl<K: Clone + Eq + Hash, T> Batcher<K, T> {
    /// Adds a call to the lane `key`, or returns the call as an error if `max_waiting` calls are already waiting there.
    ///
    /// If the call opens the lane, this returns the [`Lane`], and the caller must send that lane's batches.
    pub fn join(&self, key: K, call: T, max_waiting: usize) -> Result<Option<Lane<K, T>>, T> {
        let mut lanes = self.0.lock();
        match lanes.get_mut(&key) {
            Some(waiting) if waiting.len() >= max_waiting => Err(call),
            Some(waiting) => {
                waiting.push_back(call);
                Ok(None)
            }
            None => {
                lanes.insert(key.clone(), [call].into());
                Ok(Some(Lane { batcher: self.clone(), key: Some(key) }))
            }
        }
    }
}

impl<K, T> Default for Batcher<K, T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K, T> Clone for Batcher<K, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// An open lane, whose owner must send its batches.
///
/// Dropping it, as happens when a runtime shuts down, drops the waiting calls and lets the next caller open the lane
/// again.
///
/// ```
/// let batcher = tower_weir_batch::Batcher::default();
/// drop(batcher.join((), "abandoned", 10));
///
/// let (mut lane, mut batch) = (batcher.join((), "next", 10).unwrap().unwrap(), Vec::new());
/// assert!(lane.fill(&mut batch, 10));
/// assert_eq!(batch, ["next"]);
/// ```
#[derive(Debug)]
#[must_use]
pub struct Lane<K: Eq + Hash, T> {
    batcher: Batcher<K, T>,
    /// `None` once closed. The key may by then belong to another's lane.
    key: Option<K>,
}

impl<K: Eq + Hash, T> Lane<K, T> {
    /// Moves up to `most` waiting calls into `batch`, oldest first, and returns true.
    ///
    /// If no call is waiting and `batch` is empty, it closes the lane and returns false.
    pub fn fill(&mut self, batch: &mut Vec<T>, most: usize) -> bool {
        let Some(key) = &self.key else { return false };
        let mut lanes = self.batcher.0.lock();
        match lanes.get_mut(key) {
            Some(waiting) if !(waiting.is_empty() && batch.is_empty()) => {
                batch.extend(waiting.drain(..waiting.len().min(most)));
            }
            _ => {
                lanes.remove(key);
                self.key = None;
            }
        }
        self.key.is_some()
    }
}

impl<K: Eq + Hash, T> Drop for Lane<K, T> {
    fn drop(&mut self) {
        if let Some(key) = &self.key {
            // Dropping a call wakes its caller, so that waits until the lock is released.
            let _abandoned = self.batcher.0.lock().remove(key);
        }
    }
}
