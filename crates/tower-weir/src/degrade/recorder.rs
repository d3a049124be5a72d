//! Copies a body as it passes, and stores it only once all of it has.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::cache::{EntryId, LastGood, Stored};
use crate::admission::{BodyEnd, Watcher};

#[allow(missing_debug_implementations, reason = "only sealed traits can name it")]
pub struct Recorder {
    cache: Arc<LastGood>,
    id: EntryId,
    /// `None` once the reply is known to be no good.
    head: Option<Stored>,
    body: Vec<u8>,
    /// The length of the whole body, once it is known. A recording that has just that much is stored when dropped.
    length: Option<usize>,
    /// This recording's part of `LastGood::arriving`.
    counted: usize,
}

impl Recorder {
    /// `None` for a reply that says that it is too long.
    pub(super) fn new(cache: Arc<LastGood>, id: EntryId, head: Stored, length: Option<usize>) -> Option<Box<Self>> {
        let fits = length.is_none_or(|length| length <= cache.limits().max_body_bytes);
        fits.then(|| Box::new(Self { cache, id, head: Some(head), body: Vec::new(), length, counted: 0 }))
    }

    fn give_up(&mut self) {
        (self.head, self.body) = (None, Vec::new());
        self.cache.arriving.fetch_sub(std::mem::take(&mut self.counted), Relaxed);
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.cache.arriving.fetch_sub(self.counted, Relaxed);
        // hyper drops a body once it has sent the stated length, without polling for its end.
        if let Some(mut stored) = self.head.take().filter(|_| self.length == Some(self.counted)) {
            stored.body = std::mem::take(&mut self.body).into_boxed_slice().into();
            self.cache.store(self.id, stored);
        }
    }
}

impl Watcher for Box<Recorder> {
    fn data(&mut self, data: &Bytes) {
        if self.head.is_none() {
            return;
        }
        let limits = self.cache.limits();
        self.counted += data.len();
        let arriving = self.cache.arriving.fetch_add(data.len(), Relaxed) + data.len();
        if self.counted <= limits.max_body_bytes && arriving <= limits.max_bytes {
            self.body.extend_from_slice(data);
        } else {
            self.give_up();
        }
    }

    fn end(mut self, end: BodyEnd<'_>) {
        match end {
            BodyEnd::Complete => self.length = self.length.or(Some(self.counted)),
            // Trailers may say that the body is no good after all.
            BodyEnd::Trailers(_) | BodyEnd::Broken => self.head = None,
        }
    }
}
