//! Copies a body as it passes, and stores or shares it only once all of it has.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::merge::Leader;
use super::read::Read;
use super::stored::Stored;
use super::target::EntryId;
use crate::admission::BodyEnd;

pub(super) struct Recorder {
    read: Arc<Read>,
    /// `None` if it is only for followers.
    id: Option<EntryId>,
    leader: Option<Box<Leader>>,
    /// `None` once the reply is known to be no good.
    head: Option<Stored>,
    body: Vec<u8>,
    /// The length of the whole body, once it is known. A recording that has just that much is stored when dropped.
    length: Option<usize>,
    /// This recording's part of `LastGood::arriving`.
    counted: usize,
}

impl Recorder {
    pub(super) fn new(read: Arc<Read>, id: Option<EntryId>, head: Stored, length: Option<usize>) -> Box<Self> {
        Box::new(Self { read, id, leader: None, head: Some(head), body: Vec::new(), length, counted: 0 })
    }

    pub(super) fn share_through(&mut self, leader: Box<Leader>) {
        self.leader = Some(leader);
    }

    pub(super) fn data(&mut self, data: &Bytes) {
        if self.head.is_none() {
            return;
        }
        let limits = self.read.cache.limits();
        self.counted += data.len();
        let arriving = self.read.cache.arriving.fetch_add(data.len(), Relaxed) + data.len();
        if self.counted > limits.max_body_bytes {
            if self.id.is_some() {
                // The reply that is kept is no longer the last good one.
                self.read.cache.forget(&self.read.fetch, self.id);
            }
            self.give_up();
        } else if arriving <= limits.max_bytes {
            self.body.extend_from_slice(data);
        } else {
            self.give_up();
        }
    }

    pub(super) fn end(&mut self, end: &BodyEnd<'_>) {
        match end {
            BodyEnd::Complete => self.length = self.length.or(Some(self.counted)),
            // Trailers may say that the body is no good after all.
            BodyEnd::Trailers(_) => self.give_up(),
            BodyEnd::Broken => self.head = None,
        }
    }

    fn give_up(&mut self) {
        (self.head, self.body) = (None, Vec::new());
        self.read.cache.arriving.fetch_sub(std::mem::take(&mut self.counted), Relaxed);
        if let Some(leader) = self.leader.take() {
            leader.cannot_share();
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.read.cache.arriving.fetch_sub(self.counted, Relaxed);
        // hyper drops a body once it has sent the stated length, without polling for its end.
        if let Some(mut stored) = self.head.take().filter(|_| self.length == Some(self.counted)) {
            stored.body = std::mem::take(&mut self.body).into_boxed_slice().into();
            let stored = Arc::new(stored);
            if let Some(id) = self.id {
                self.read.cache.store(&self.read.fetch, id, stored.clone());
            }
            if let Some(leader) = &self.leader {
                leader.share(stored);
            }
        }
    }
}
