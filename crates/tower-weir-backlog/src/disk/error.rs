//! Why a file cannot be opened.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{fmt, io};

/// The format that this release writes. A file with a higher one is refused.
pub(super) const FORMAT_VERSION: u32 = 1;

/// The error of [`DiskStore::open`](crate::DiskStore::open). Its message names the file, and says how to fix the
/// problem.
#[derive(Debug)]
pub struct OpenError {
    pub(super) path: PathBuf,
    pub(super) kind: OpenErrorKind,
}

/// The kinds of [`OpenError`]. With every kind except `Io`, the file has not been modified.
#[derive(Debug)]
#[non_exhaustive]
pub enum OpenErrorKind {
    /// Another store has the file open, in this process or another.
    InUse,
    /// The file is not a backlog.
    Foreign,
    /// The file was written by a later release, in a newer format.
    Newer {
        /// The file's format version.
        version: u32,
    },
    /// The file failed an integrity check.
    Damaged {
        /// Which check failed.
        cause: String,
    },
    /// The operating system could not create, read or write the file.
    Io(io::Error),
}

impl OpenError {
    /// Returns the path of the file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns what is wrong with the file.
    pub fn kind(&self) -> &OpenErrorKind {
        &self.kind
    }
}

impl From<io::Error> for OpenErrorKind {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "backlog file {:?} ", self.path)?;
        match &self.kind {
            OpenErrorKind::InUse => f.write_str("is already open; stop its other user, or give each its own file"),
            OpenErrorKind::Foreign => f.write_str("holds something other than a backlog; give another path"),
            OpenErrorKind::Newer { version } => {
                write!(f, "has format version {version}, and this release reads {FORMAT_VERSION}; upgrade")
            }
            OpenErrorKind::Damaged { cause } => {
                write!(f, "is damaged ({cause}); restore it from a copy, or move it away to start empty")
            }
            OpenErrorKind::Io(error) => write!(f, "cannot be opened: {error}"),
        }
    }
}

impl Error for OpenError {}
