//! CSV, with commas, semicolons or tabs.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use crate::log::row::{Columns, MAX_COLUMNS, Row};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
pub(in crate::log) const OPEN_QUOTE: &str = "a quote in it is never closed";

pub(in crate::log) struct Splitter {
    reader: Reader,
    ends: Vec<usize>,
}

impl Splitter {
    /// The line as a header, read with each separator that it has. The reading with the most columns is first.
    pub(in crate::log) fn headers(line: &[u8]) -> Vec<(Self, Columns)> {
        let line = line.strip_prefix(b"#").unwrap_or(line);
        let read = |separator: u8| {
            let reader = ReaderBuilder::new().delimiter(separator).build();
            let (mut splitter, mut row) = (Self { reader, ends: vec![0; MAX_COLUMNS] }, Row::default());
            splitter.split(line, &mut row).ok()?;
            let names = (0..row.len()).map(|column| String::from_utf8_lossy(row.get(column).unwrap_or_default()));
            Some((splitter, Columns::of(names.map(|name| name.trim().trim_matches('"').to_owned()))))
        };
        let separators = SEPARATORS.into_iter().filter(|separator| *separator == b',' || line.contains(separator));
        let mut readings: Vec<_> = separators.filter_map(read).collect();
        readings.sort_by_key(|(_, columns)| std::cmp::Reverse(columns.names().len()));
        readings
    }

    pub(in crate::log) fn split(&mut self, line: &[u8], row: &mut Row) -> Result<(), &'static str> {
        row.start(&[]);
        row.text.resize(line.len() + 1, 0);
        self.reader.reset();
        let (mut written, mut cells) = (0, 0);
        for input in [line, b"\n"] {
            let (result, _, bytes, ends) =
                self.reader.read_record(input, &mut row.text[written..], &mut self.ends[cells..]);
            (written, cells) = (written + bytes, cells + ends);
            match result {
                ReadRecordResult::Record => {
                    let starts = [0].into_iter().chain(self.ends.iter().copied());
                    starts
                        .zip(&self.ends[..cells])
                        .enumerate()
                        .for_each(|(column, (start, end))| row.set(column, start..*end));
                    return Ok(());
                }
                ReadRecordResult::OutputEndsFull => return Err("it has too many columns"),
                _ => {}
            }
        }
        Err(OPEN_QUOTE)
    }
}

/// A row that a spreadsheet has left empty, or Excel's note of the separator.
pub(in crate::log) fn is_filler(line: &[u8]) -> bool {
    line.iter().all(|byte| SEPARATORS.contains(byte) || matches!(byte, b' ' | b'"'))
        || (line.starts_with(b"sep=") && line.len() == 5)
}
