//! Puts any number of entries in order, in a fixed amount of memory.
//!
//! Entries gather in memory. Each time that is full, they are sorted and written to a temporary file as one run. The
//! runs are merged as they are read back. Entries with equal keys keep their order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::rc::Rc;

use crate::failure::{Failure, Outcome};

const RUN_BYTES: usize = 4 << 20;
/// Shared among the runs, until each has only the least.
const MERGE_BYTES: usize = 1 << 20;
const LEAST_BYTES_PER_RUN: usize = 1024;

#[derive(Default)]
pub(crate) struct Sorter {
    bytes: Vec<u8>,
    /// Each entry's key, and its place in `bytes`.
    entries: Vec<(i64, Range<u32>)>,
    file: Option<File>,
    runs: Vec<Range<u64>>,
}

impl Sorter {
    pub(crate) fn push(&mut self, key: i64, entry: &[u8]) -> Outcome {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(entry);
        self.entries.push((key, start..self.bytes.len() as u32));
        if self.bytes.len() + size_of_val(&self.entries[..]) >= RUN_BYTES {
            self.write_run().map_err(no_scratch_space)?;
        }
        Ok(())
    }

    /// Gives the entries in memory to `take`, in order, and forgets them.
    fn drain<E>(&mut self, mut take: impl FnMut(i64, &[u8]) -> Result<(), E>) -> Result<(), E> {
        self.entries.sort_by_key(|(key, _)| *key);
        for (key, place) in self.entries.drain(..) {
            take(key, &self.bytes[place.start as usize..place.end as usize])?;
        }
        self.bytes.clear();
        Ok(())
    }

    fn write_run(&mut self) -> io::Result<()> {
        let mut file = BufWriter::with_capacity(1 << 16, self.file.take().map_or_else(tempfile::tempfile, Ok)?);
        let start = file.stream_position()?;
        self.drain(|key, entry| write_entry(&mut file, key, entry))?;
        self.runs.push(start..file.stream_position()?);
        self.file = Some(file.into_inner()?);
        Ok(())
    }

    pub(crate) fn sorted(mut self) -> Outcome<Sorted> {
        let mut sorted = Sorted::default();
        let mut last = Vec::new();
        self.drain(|key, entry| write_entry(&mut last, key, entry))?;
        if let Some(file) = self.file.map(Rc::new) {
            let capacity = (MERGE_BYTES / self.runs.len().max(1)).max(LEAST_BYTES_PER_RUN);
            for unread in self.runs {
                sorted.add(BufReader::with_capacity(capacity, Run { file: file.clone(), unread }))?;
            }
        }
        sorted.add(io::Cursor::new(last))?;
        Ok(sorted)
    }
}

fn write_entry(out: &mut impl Write, key: i64, entry: &[u8]) -> io::Result<()> {
    out.write_all(&key.to_le_bytes())?;
    out.write_all(&(entry.len() as u32).to_le_bytes())?;
    out.write_all(entry)
}

pub(crate) fn no_scratch_space(error: io::Error) -> Failure {
    Failure(format!("a temporary file failed: {error}; set TMPDIR to a directory with room"))
}

/// One run's part of the file.
struct Run {
    file: Rc<File>,
    unread: Range<u64>,
}

impl Read for Run {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.file).seek(SeekFrom::Start(self.unread.start))?;
        let count = (&*self.file).take(self.unread.end - self.unread.start).read(buffer)?;
        self.unread.start += count as u64;
        Ok(count)
    }
}

#[derive(Default)]
pub(crate) struct Sorted {
    runs: Vec<Box<dyn io::BufRead>>,
    /// The next key of each run that has one, with the run's number.
    heads: BinaryHeap<Reverse<(i64, usize)>>,
    entry: Vec<u8>,
}

impl Sorted {
    fn add(&mut self, mut run: impl io::BufRead + 'static) -> Outcome {
        self.heads.extend(next_key(&mut run).map_err(no_scratch_space)?.map(|key| Reverse((key, self.runs.len()))));
        self.runs.push(Box::new(run));
        Ok(())
    }

    pub(crate) fn peek(&self) -> Option<i64> {
        self.heads.peek().map(|Reverse((key, _))| *key)
    }

    pub(crate) fn next(&mut self) -> Outcome<Option<(i64, &[u8])>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let Reverse((key, number)) = *head;
        let (run, mut length) = (&mut self.runs[number], [0; 4]);
        run.read_exact(&mut length).map_err(no_scratch_space)?;
        self.entry.resize(u32::from_le_bytes(length) as usize, 0);
        run.read_exact(&mut self.entry).map_err(no_scratch_space)?;
        match next_key(run).map_err(no_scratch_space)? {
            Some(next) => *head = Reverse((next, number)),
            None => _ = PeekMut::pop(head),
        }
        Ok(Some((key, &self.entry)))
    }
}

fn next_key(run: &mut impl io::BufRead) -> io::Result<Option<i64>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut key = [0; 8];
    run.read_exact(&mut key).map(|()| Some(i64::from_le_bytes(key)))
}
