//! The locked file: one page of our own that names the format, then a redb database.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::error::{FORMAT_VERSION, OpenErrorKind};

const HEADER_BYTES: u64 = 4096;
const MAGIC: &[u8; 16] = b"weir backlog\r\n\x1a\n";
/// Stands in for the magic until the database exists, so that a crash during creation is not taken for damage.
const UNFINISHED: &[u8; 16] = b"weir unfinished\n";

/// The lock is ours rather than redb's, so that it holds while the database is reopened after a failure.
#[derive(Debug)]
struct Locked(Mutex<File>);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child process, between fork and exec, shares the descriptor.
        let _ = self.0.get_mut().unlock();
    }
}

#[derive(Clone, Debug)]
pub(super) struct BacklogFile(Arc<Locked>);

impl BacklogFile {
    /// Opens or creates the file, and writes nothing to it.
    pub(super) fn lock(path: &Path) -> Result<Self, OpenErrorKind> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        if let Some(directory) = path.parent() {
            fs::create_dir_all(directory)?;
        }
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(true).write(true).create(true).truncate(false).open(&path)?;
        if !file.metadata()?.is_file() {
            return Err(OpenErrorKind::Foreign);
        }
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenErrorKind::InUse,
            TryLockError::Error(error) => error.into(),
        })?;
        if cfg!(unix) {
            // A new name outlives a power cut only once its directory is synced.
            path.ancestors().skip(1).take(missing).try_for_each(|directory| File::open(directory)?.sync_all())?;
        }
        Ok(Self(Arc::new(Locked(Mutex::new(file)))))
    }

    /// Checks the header. Answers `false` if the file is still to be set up.
    pub(super) fn is_set_up(&self) -> Result<bool, OpenErrorKind> {
        let mut header = Vec::new();
        self.at(0, |file| file.take(HEADER_BYTES).read_to_end(&mut header))?;
        if header.is_empty() || header.starts_with(UNFINISHED) {
            return Ok(false);
        }
        let rest = header.strip_prefix(MAGIC).ok_or(OpenErrorKind::Foreign)?;
        match rest.first_chunk().copied().map(u32::from_le_bytes) {
            Some(FORMAT_VERSION) => Ok(true),
            Some(version) if version > FORMAT_VERSION => Err(OpenErrorKind::Newer { version }),
            _ => Err(OpenErrorKind::Damaged { cause: "it has no format version".to_owned() }),
        }
    }

    pub(super) fn begin_set_up(&self) -> io::Result<()> {
        self.0.0.lock().set_len(0)?;
        self.write_header(UNFINISHED)?;
        self.0.0.lock().set_len(HEADER_BYTES)
    }

    pub(super) fn finish_set_up(&self) -> io::Result<()> {
        self.write_header(MAGIC)
    }

    fn write_header(&self, magic: &[u8; 16]) -> io::Result<()> {
        self.at(0, |file| {
            file.write_all(&[&magic[..], &FORMAT_VERSION.to_le_bytes()].concat())?;
            file.sync_data()
        })
    }

    fn at<T>(&self, offset: u64, work: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        let mut file = self.0.0.lock();
        file.seek(SeekFrom::Start(offset))?;
        work(&mut file)
    }
}

impl StorageBackend for BacklogFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.0.lock().metadata()?.len().saturating_sub(HEADER_BYTES))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.at(offset.saturating_add(HEADER_BYTES), |file| file.read_exact(out))?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.at(offset.saturating_add(HEADER_BYTES), |file| file.write_all(data))?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let (file, len) = (&mut *self.0.0.lock(), len.saturating_add(HEADER_BYTES));
        let old_len = file.seek(SeekFrom::End(0))?;
        // The length changes in one step, as redb expects of a crash. Filling the new part then claims its blocks,
        // so that a full disk fails growth and never a write to a free page.
        file.set_len(len)?;
        let mut zeros = io::repeat(0).take(len.saturating_sub(old_len));
        Ok(io::copy(&mut zeros, file).map(drop).or_else(|error| file.set_len(old_len).and(Err(error)))?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.0.0.lock().sync_data()?)
    }
}
