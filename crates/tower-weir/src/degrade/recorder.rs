//! Copies a body as it passes, and stores it only once all of it has.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::cache::{EntryId, LastGood, Stored};
use crate::admission::{BodyEnd, Watcher};

/// `None` once the reply is stored or given up.
#[allow(missing_debug_implementations, reason = "only sealed traits can name it")]
pub struct Recorder(Option<Box<Recording>>);

struct Recording {
    cache: Arc<LastGood>,
    id: EntryId,
    head: Option<Stored>,
    body: Vec<u8>,
    stated_length: Option<usize>,
    /// This recording's part of `LastGood::arriving`.
    counted: usize,
}

impl Recorder {
    pub(super) fn new(cache: Arc<LastGood>, id: EntryId, head: Stored, stated_length: Option<usize>) -> Self {
        let fits = stated_length.is_none_or(|length| length <= cache.limits.max_body_bytes);
        Self(
            fits.then(|| {
                Box::new(Recording { cache, id, head: Some(head), body: Vec::new(), stated_length, counted: 0 })
            }),
        )
    }
}

impl Recording {
    fn append(&mut self, data: &[u8]) -> bool {
        let limits = self.cache.limits;
        self.counted += data.len();
        let arriving = self.cache.arriving.fetch_add(data.len(), Relaxed) + data.len();
        let fits = self.counted <= limits.max_body_bytes && arriving <= limits.max_bytes;
        if fits {
            self.body.extend_from_slice(data);
        }
        fits
    }

    fn store(&mut self) {
        if let Some(mut stored) = self.head.take() {
            stored.body = std::mem::take(&mut self.body).into_boxed_slice().into();
            self.cache.store(self.id, stored);
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.cache.arriving.fetch_sub(self.counted, Relaxed);
    }
}

impl Watcher for Recorder {
    fn data(&mut self, data: &Bytes) {
        self.0.take_if(|recording| !recording.append(data));
        // hyper stops polling once it has sent the stated length.
        if let Some(mut whole) = self.0.take_if(|recording| recording.stated_length == Some(recording.body.len())) {
            whole.store();
        }
    }

    fn end(self, end: BodyEnd<'_>) {
        // Trailers may say that the body is no good after all, so a reply that has them is not kept.
        if let (Some(mut recording), BodyEnd::Complete) = (self.0, end)
            && recording.stated_length.is_none_or(|length| length == recording.body.len())
        {
            recording.store();
        }
    }
}
