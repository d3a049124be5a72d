//! The life of the database: checked before it is opened, and reopened after a failure. Everything here blocks.

use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use redb::Error;

use super::OpenErrorKind;
use super::file::BacklogFile;
use super::overlay::Overlay;
use super::tables::{Change, Changed, Tables, Tally};
use crate::BacklogError;
use crate::shared::panic_text;

/// How long new jobs are refused unseen once the disk is full. Each failed commit costs a recovery of the whole file.
const FULL_FOR: Duration = Duration::from_secs(1);

pub(super) struct Volume {
    /// `None` after a failure: redb refuses all work until it is reopened.
    tables: Option<Tables>,
    /// `None` once closed.
    file: Option<BacklogFile>,
    pub(super) tally: Tally,
    full: Option<(Instant, BacklogError)>,
}

impl Volume {
    pub(super) fn open(path: &Path) -> Result<Self, OpenErrorKind> {
        let file = BacklogFile::lock(path)?;
        let tables = if file.is_set_up()? {
            let overlay = Overlay::of(&file).map_err(io::Error::other)?;
            contained(|| Tables::open(overlay, true).map(drop)).map_err(|error| match error {
                Error::Io(error) if error.raw_os_error().is_some() => OpenErrorKind::Io(error),
                error => OpenErrorKind::Damaged { cause: error.to_string() },
            })?;
            Tables::open(file.clone(), false).map_err(io_error)?
        } else {
            file.begin_set_up()?;
            let tables = Tables::create(file.clone()).map_err(io_error)?;
            file.finish_set_up()?;
            tables
        };
        Ok(Self { tally: tables.tally, tables: Some(tables), file: Some(file), full: None })
    }

    pub(super) fn with_tables<T>(
        &mut self,
        work: impl FnOnce(&mut Tables) -> Result<T, Error>,
    ) -> Result<T, BacklogError> {
        let file = self.file.as_ref().ok_or(BacklogError::Closed)?;
        let outcome = contained(|| {
            let mut tables = self.tables.take().map_or_else(|| Tables::open(file.clone(), false), Ok)?;
            tables.tally.last_position = tables.tally.last_position.max(self.tally.last_position);
            let answer = work(&mut tables)?;
            (self.tally, self.tables) = (tables.tally, Some(tables));
            Ok(answer)
        });
        outcome.map_err(store_error)
    }

    /// Answers each change, in their order.
    pub(super) fn commit(&mut self, changes: &[Change]) -> Vec<Changed> {
        let error = match &self.full {
            Some((since, error)) if since.elapsed() < FULL_FOR => error.clone(),
            _ => match self.with_tables(|tables| tables.commit(changes)) {
                Ok(answers) => return answers,
                Err(error @ BacklogError::StorageFull { .. }) => {
                    // If this fails, so does the next commit, which tries it again.
                    let _ = self.with_tables(|tables| tables.commit([&Change::ReleaseReserve]));
                    self.full.insert((Instant::now(), error)).1.clone()
                }
                Err(error) => return vec![Err(error); changes.len()],
            },
        };
        // The other changes make room, so new jobs must not drag them down.
        let alone = |change| match change {
            &Change::Push(..) => Err(error.clone()),
            _ => self.with_tables(|tables| tables.commit([change]))?.pop().unwrap_or(Ok(false)),
        };
        changes.iter().map(alone).collect()
    }

    pub(super) fn close(&mut self) -> Result<(), BacklogError> {
        let _locked_until_closed = self.file.take();
        contained(|| self.tables.take().map_or(Ok(()), Tables::close)).map_err(store_error)
    }
}

/// redb may panic on pages that were changed behind its back.
fn contained<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Error::Corrupted(panic_text(&*panic).to_owned())))
}

fn io_error(error: Error) -> io::Error {
    match error {
        Error::Io(error) => error,
        error => io::Error::other(error.to_string()),
    }
}

fn store_error(error: Error) -> BacklogError {
    let error = io_error(error);
    let cause = error.to_string();
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            BacklogError::StorageFull { cause }
        }
        _ => BacklogError::Unavailable { cause },
    }
}
