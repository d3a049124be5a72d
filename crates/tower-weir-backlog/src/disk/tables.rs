//! The tables of the database, and every change to them.

use std::ops::Bound;

use redb::{
    Database, Error, ReadableDatabase, ReadableTable, ReadableTableMetadata, StorageBackend, Table, TableDefinition,
};

use crate::store::{Limits, Position, Usage, Waiting};
use crate::{BacklogError, DeadLetter, JobId};

const CACHE_BYTES: usize = 16 << 20;
/// Position to id and payload.
const WAITING: TableDefinition<'_, u128, (u128, &[u8])> = TableDefinition::new("waiting");
/// Id to reason and payload.
const DEAD: TableDefinition<'_, u128, (&str, &[u8])> = TableDefinition::new("dead");
/// Removing a job needs free pages too. This holds some back from new jobs, to be released when the disk is full.
const RESERVE: TableDefinition<'_, (), &[u8]> = TableDefinition::new("reserve");
const RESERVE_BYTES: usize = 250_000;
/// Releasing the reserve is a commit as well. Filling and emptying this proves that there is room for that one.
const SCRATCH: TableDefinition<'_, (), &[u8]> = TableDefinition::new("scratch");
const SCRATCH_BYTES: usize = 60_000;

pub(super) enum Change {
    Push(JobId, Vec<u8>, Limits),
    Complete(Position),
    Bury(Position, String),
    Retry(JobId),
    Discard(JobId),
    ReleaseReserve,
}

/// Whether a change found its job, or why it was refused.
pub(super) type Changed = Result<bool, BacklogError>;

pub(super) struct Tables {
    database: Database,
    pub(super) tally: Tally,
}

/// What is counted when the tables are opened, and kept up from then on.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) usage: Usage,
    pub(super) last_position: u128,
}

impl Tables {
    pub(super) fn create(backend: impl StorageBackend) -> Result<Self, Error> {
        let mut tables = Self::attach(backend, false)?;
        tables.commit([])?;
        Ok(tables)
    }

    pub(super) fn open(backend: impl StorageBackend, verify: bool) -> Result<Self, Error> {
        let mut tables = Self::attach(backend, verify)?;
        let Tally { usage, last_position } = &mut tables.tally;
        let snapshot = tables.database.begin_read()?;
        for entry in snapshot.open_table(WAITING)?.iter()? {
            let (position, job) = entry?;
            *last_position = position.value();
            usage.waiting += 1;
            usage.bytes += job.value().1.len() as u64;
        }
        for entry in snapshot.open_table(DEAD)?.iter()? {
            usage.dead += 1;
            usage.bytes += entry?.1.value().1.len() as u64;
        }
        Ok(tables)
    }

    fn attach(backend: impl StorageBackend, verify: bool) -> Result<Self, Error> {
        let mut builder = Database::builder();
        builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(verify);
        Ok(Self { database: builder.create_with_backend(backend)?, tally: Tally::default() })
    }

    pub(super) fn close(self) -> Result<(), Error> {
        Ok(self.database.close()?)
    }

    /// Makes all the changes in one durable commit.
    pub(super) fn commit<'a>(&mut self, changes: impl IntoIterator<Item = &'a Change>) -> Result<Vec<Changed>, Error> {
        let mut transaction = self.database.begin_write()?;
        // With one phase, damage to the last commit would pass for a torn write, and its jobs would vanish unreported.
        transaction.set_two_phase_commit(true);
        let (waiting, dead) = (transaction.open_table(WAITING)?, transaction.open_table(DEAD)?);
        let mut edit = Edit { waiting, dead, reserve: transaction.open_table(RESERVE)?, tally: self.tally };
        let answers: Vec<_> = changes.into_iter().map(|change| edit.apply(change)).collect::<Result<_, _>>()?;
        let tally = edit.tally;
        drop(edit);
        if tally.last_position > self.tally.last_position {
            let mut scratch = transaction.open_table(SCRATCH)?;
            scratch.insert((), &vec![0; SCRATCH_BYTES][..])?;
            scratch.remove(())?;
        }
        // A full backlog refuses without touching the disk.
        if answers.is_empty() || answers.contains(&Ok(true)) {
            transaction.commit()?;
        }
        self.tally = tally;
        Ok(answers)
    }

    pub(super) fn next(&self, after: Option<Position>) -> Result<Option<Waiting>, Error> {
        let table = self.database.begin_read()?.open_table(WAITING)?;
        let entry = table.range(above(after.map(|position| position.0)))?.next().transpose()?;
        Ok(entry.map(|(position, job)| {
            let (id, payload) = job.value();
            Waiting::new(Position(position.value()), id.into(), payload.to_vec())
        }))
    }

    pub(super) fn dead_letters(&self, after: Option<JobId>, limit: usize) -> Result<Vec<DeadLetter>, Error> {
        let table = self.database.begin_read()?.open_table(DEAD)?;
        let letters = table.range(above(after.map(u128::from)))?.take(limit).map(|entry| {
            let (id, letter) = entry?;
            let (reason, payload) = letter.value();
            Ok(DeadLetter::new(id.value().into(), payload.to_vec(), reason.to_owned()))
        });
        letters.collect()
    }
}

fn above(key: Option<u128>) -> (Bound<u128>, Bound<u128>) {
    (key.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)
}

struct Edit<'a> {
    waiting: Table<'a, u128, (u128, &'static [u8])>,
    dead: Table<'a, u128, (&'static str, &'static [u8])>,
    reserve: Table<'a, (), &'static [u8]>,
    tally: Tally,
}

impl Edit<'_> {
    fn apply(&mut self, change: &Change) -> Result<Changed, Error> {
        let found = match change {
            Change::Push(id, payload, limits) => match limits.admit(self.tally.usage, payload.len() as u64) {
                Ok(()) => self.hold_reserve().and_then(|()| self.append(*id, payload)).map(Some)?,
                Err(refusal) => return Ok(Err(refusal)),
            },
            Change::Complete(position) => self.take_waiting(*position)?.map(drop),
            Change::Bury(position, reason) => {
                self.take_waiting(*position)?.map(|(id, payload)| self.add_dead(id, reason, &payload)).transpose()?
            }
            Change::Retry(id) => self.take_dead(*id)?.map(|payload| self.append(*id, &payload)).transpose()?,
            Change::Discard(id) => self.take_dead(*id)?.map(drop),
            Change::ReleaseReserve => self.reserve.remove(())?.map(drop),
        };
        Ok(Ok(found.is_some()))
    }

    fn hold_reserve(&mut self) -> Result<(), Error> {
        if self.reserve.is_empty()? {
            self.reserve.insert((), &vec![0; RESERVE_BYTES][..])?;
        }
        Ok(())
    }

    fn append(&mut self, id: JobId, payload: &[u8]) -> Result<(), Error> {
        self.tally.last_position += 1;
        self.waiting.insert(self.tally.last_position, (u128::from(id), payload))?;
        self.tally.usage.waiting += 1;
        self.tally.usage.bytes += payload.len() as u64;
        Ok(())
    }

    fn add_dead(&mut self, id: JobId, reason: &str, payload: &[u8]) -> Result<(), Error> {
        self.take_dead(id)?;
        self.dead.insert(u128::from(id), (reason, payload))?;
        self.tally.usage.dead += 1;
        self.tally.usage.bytes += payload.len() as u64;
        Ok(())
    }

    fn take_waiting(&mut self, position: Position) -> Result<Option<(JobId, Vec<u8>)>, Error> {
        let Some(job) = self.waiting.remove(position.0)? else { return Ok(None) };
        let (id, payload) = job.value();
        self.tally.usage.waiting -= 1;
        self.tally.usage.bytes -= payload.len() as u64;
        Ok(Some((id.into(), payload.to_vec())))
    }

    fn take_dead(&mut self, id: JobId) -> Result<Option<Vec<u8>>, Error> {
        let Some(letter) = self.dead.remove(u128::from(id))? else { return Ok(None) };
        let (_, payload) = letter.value();
        self.tally.usage.dead -= 1;
        self.tally.usage.bytes -= payload.len() as u64;
        Ok(Some(payload.to_vec()))
    }
}
