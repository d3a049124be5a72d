//! One caller's requests, to be gone through several times.

use std::fs::File;
use std::io::{BufReader, Read, Seek, Write};
use std::time::{Duration, SystemTime};

use tower_weir::Quota;

use crate::failure::Outcome;
use crate::sorter::no_scratch_space;

/// A request's start in nanoseconds and its estimate, then its end and its cost.
type Entry = [u8; 32];

/// Older entries go to a temporary file.
const MAX_BYTES_IN_MEMORY: usize = 1 << 16;

#[derive(Default)]
pub(super) struct History {
    older: Option<(File, usize)>,
    newer: Vec<u8>,
}

impl History {
    pub(super) fn entry([(start, estimate), (end, cost)]: [(Duration, u64); 2]) -> Entry {
        let words = [start.as_nanos() as u64, estimate, end.as_nanos() as u64, cost].map(u64::to_le_bytes);
        words.as_flattened().try_into().unwrap_or_default()
    }

    pub(super) fn push(&mut self, entry: &[u8]) -> Outcome {
        self.newer.extend_from_slice(entry);
        if self.newer.len() >= MAX_BYTES_IN_MEMORY {
            let older = self.older.take().map_or_else(|| Ok((tempfile::tempfile()?, 0)), Ok);
            let (mut file, count) = older.map_err(no_scratch_space)?;
            file.write_all(&self.newer).map_err(no_scratch_space)?;
            self.older = Some((file, count + self.newer.len() / size_of::<Entry>()));
            self.newer.clear();
        }
        Ok(())
    }

    pub(super) fn clear(&mut self) {
        self.older = None;
        self.newer.clear();
    }

    pub(super) fn is_admitted_by(&self, quota: Quota, start: SystemTime) -> Outcome<bool> {
        let request = |entry: Entry| {
            let word = |place: usize| u64::from_le_bytes(entry.as_chunks().0[place]);
            [0, 2].map(|place| (Duration::from_nanos(word(place)), word(place + 1)))
        };
        let newer = self.newer.as_chunks().0.iter().copied();
        let Some((file, count)) = &self.older else { return Ok(quota.admits_all(start, newer.map(request))) };
        let (mut file, mut outcome) = (BufReader::with_capacity(1 << 16, file), Ok(()));
        file.rewind().map_err(no_scratch_space)?;
        let older = (0..*count).map_while(|_| {
            let mut entry = Entry::default();
            outcome = file.read_exact(&mut entry);
            outcome.is_ok().then_some(entry)
        });
        let is_admitted = quota.admits_all(start, older.chain(newer).map(request));
        outcome.map(|()| is_admitted).map_err(no_scratch_space)
    }
}
