//! Copies a body as it passes, and stores it only once all of it has.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::cache::{EntryId, LastGood, Stored};
use crate::admission::{BodyEnd, Watcher};

/// `None` once the reply is given up.
#[allow(missing_debug_implementations, reason = "only sealed traits can name it")]
pub struct Recorder(Option<Box<Recording>>);

struct Recording {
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
    pub(super) fn new(cache: Arc<LastGood>, id: EntryId, head: Stored, length: Option<usize>) -> Self {
        let fits = length.is_none_or(|length| length <= cache.limits().max_body_bytes);
        Self(fits.then(|| Box::new(Recording { cache, id, head: Some(head), body: Vec::new(), length, counted: 0 })))
    }
}

impl Recording {
    fn append(&mut self, data: &[u8]) -> bool {
        let limits = self.cache.limits();
        self.counted += data.len();
        let arriving = self.cache.arriving.fetch_add(data.len(), Relaxed) + data.len();
        let fits = self.counted <= limits.max_body_bytes && arriving <= limits.max_bytes;
        if fits {
            self.body.extend_from_slice(data);
        } else {
            self.head = None;
        }
        fits
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.cache.arriving.fetch_sub(self.counted, Relaxed);
        // hyper drops a body once it has sent the stated length, without polling for its end.
        if let Some(mut stored) = self.head.take().filter(|_| self.length == Some(self.counted)) {
            stored.body = std::mem::take(&mut self.body).into_boxed_slice().into();
            self.cache.store(self.id, stored);
        }
    }
}

impl Watcher for Recorder {
    fn data(&mut self, data: &Bytes) {
        self.0.take_if(|recording| !recording.append(data));
    }

    fn end(self, end: BodyEnd<'_>) {
        let Some(mut recording) = self.0 else { return };
        match end {
            BodyEnd::Complete => recording.length = recording.length.or(Some(recording.counted)),
            // Trailers may say that the body is no good after all.
            BodyEnd::Trailers(_) | BodyEnd::Broken => recording.head = None,
        }
    }
}
