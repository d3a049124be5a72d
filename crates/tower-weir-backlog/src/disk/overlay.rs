//! A view of the file whose writes stay in memory.
//!
//! redb writes to a file as it opens it, and more as it recovers from a crash. Opening this view first shows whether
//! the file is sound without changing it.

use std::io;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::file::BacklogFile;

#[derive(Debug)]
pub(super) struct Overlay {
    file: BacklogFile,
    changes: Mutex<Changes>,
}

#[derive(Debug)]
struct Changes {
    len: u64,
    /// How much of the real file has never been cut off.
    kept: u64,
    /// Offsets and bytes, oldest first.
    writes: Vec<(u64, Vec<u8>)>,
}

impl Overlay {
    pub(super) fn of(file: &BacklogFile) -> Result<Self, BackendError> {
        let len = file.len()?;
        Ok(Self { file: file.clone(), changes: Mutex::new(Changes { len, kept: len, writes: Vec::new() }) })
    }
}

/// How many of the `len` bytes at `offset` lie before `end`.
fn before(end: u64, offset: u64, len: usize) -> usize {
    end.saturating_sub(offset).min(len as u64) as usize
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.changes.lock().len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let changes = self.changes.lock();
        if before(changes.len, offset, out.len()) < out.len() {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let (real, grown) = out.split_at_mut(before(changes.kept, offset, out.len()));
        self.file.read(offset, real)?;
        grown.fill(0);
        for (start, written) in &changes.writes {
            let from = &written[before(offset, *start, written.len())..];
            let skipped = before(*start, offset, out.len());
            let len = from.len().min(out.len() - skipped);
            out[skipped..][..len].copy_from_slice(&from[..len]);
        }
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.changes.lock().writes.push((offset, data.to_vec()));
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let mut changes = self.changes.lock();
        (changes.len, changes.kept) = (len, changes.kept.min(len));
        changes.writes.iter_mut().for_each(|(start, written)| written.truncate(before(len, *start, written.len())));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }
}
