//! Spreads requests over the second in which they were logged.
//!
//! Taken as they are, whole seconds would make steady traffic look like one burst each second. So each caller's requests
//! are spaced evenly over their second. A caller always starts at the same phase, so that one who calls exactly once a
//! second is not made to look hasty.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::quality::FixedState;

use crate::failure::Outcome;
use crate::field::Field;
use crate::log::Summary;
use crate::record::{Moment, Record};
use crate::sorter::{Sorted, Sorter};

/// A second's further requests all arrive at its end.
const MAX_BYTES: usize = 8 << 20;
const SECOND: i64 = Moment::NANOS_PER_SECOND;

/// A time from which a duration was subtracted has a fraction again, which means nothing.
pub(super) fn nearest_second(moment: Moment) -> Moment {
    Moment((moment.0 + SECOND / 2).div_euclid(SECOND) * SECOND)
}

struct Entry {
    /// `None` for a request whose time is fine enough.
    caller: Option<u64>,
    arrival: Moment,
    place: Range<usize>,
}

/// The requests of a log, in order of arrival.
pub(super) struct Arrivals<'a> {
    sorted: Sorted,
    fields: &'a [Field],
    /// By sheet. It is empty if none is to be spread.
    is_coarse: &'a [Option<bool>],
    bytes: Vec<u8>,
    /// Those of the present second, the latest first.
    entries: Vec<Entry>,
}

impl<'a> Arrivals<'a> {
    pub(super) fn new(sorted: Sorted, fields: &'a [Field], log: &'a Summary) -> Outcome<Self> {
        let with = |sorted, is_coarse| Self { sorted, fields, is_coarse, bytes: Vec::new(), entries: Vec::new() };
        let mut arrivals = with(sorted, if log.has_whole_seconds() { &log.is_coarse[..] } else { &[] });
        if !arrivals.is_coarse.contains(&Some(false)) {
            return Ok(arrivals);
        }
        // The requests of finer logs keep their times, so the spread ones must be sorted in among them.
        let mut sorter = Sorter::default();
        while let Some((arrival, record)) = arrivals.next()? {
            sorter.push(arrival.0, record.0)?;
        }
        Ok(with(sorter.sorted()?, &[]))
    }

    pub(super) fn next(&mut self) -> Outcome<Option<(Moment, Record<'_>)>> {
        if self.is_coarse.is_empty() {
            return Ok(self.sorted.next()?.map(|(arrival, record)| (Moment(arrival), Record(record))));
        }
        if self.entries.is_empty() {
            self.take_second()?;
        }
        Ok(self.entries.pop().map(|entry| (entry.arrival, Record(&self.bytes[entry.place]))))
    }

    fn take_second(&mut self) -> Outcome {
        let next_second = |sorted: &Sorted| sorted.peek().map(|arrival| nearest_second(Moment(arrival)));
        let Some(second) = next_second(&self.sorted) else { return Ok(()) };
        self.bytes.clear();
        while next_second(&self.sorted) == Some(second) && self.bytes.len() + size_of_val(&self.entries[..]) < MAX_BYTES
        {
            let Some((logged, record)) = self.sorted.next()? else { break };
            let mut caller = FixedState::default().build_hasher();
            let parts = self.fields.iter().zip(Record(record).values()).filter(|(field, _)| field.identifies);
            parts.for_each(|(_, part)| caller.write(part));
            let place = self.bytes.len()..self.bytes.len() + record.len();
            self.bytes.extend_from_slice(record);
            self.entries.push(match self.is_coarse[Record(record).sheet()] {
                Some(true) => Entry { caller: Some(caller.finish()), arrival: second, place },
                _ => Entry { caller: None, arrival: Moment(logged), place },
            });
        }
        self.entries.sort_unstable_by_key(|entry| (entry.caller, entry.place.start));
        for own in self.entries.chunk_by_mut(|one, other| one.caller == other.caller) {
            let Some(caller) = own[0].caller else { continue };
            let (phase, count) = ((caller % SECOND as u64) as i64, own.len() as i64);
            (0..).zip(own).for_each(|(turn, entry)| entry.arrival.0 += (turn * SECOND + phase) / count);
        }
        self.entries.sort_unstable_by_key(|entry| std::cmp::Reverse((entry.arrival, entry.place.start)));
        Ok(())
    }
}
