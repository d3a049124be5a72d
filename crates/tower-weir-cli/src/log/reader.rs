//! Goes through the files, and counts what is in them.

use std::path::{Path, PathBuf};

use super::complaint;
use super::lines::{Lines, MAX_LINE_BYTES, is_standard_input};
use super::parser::{Parsed, Parser};
use super::sheet::{Arrival, BadLine, Sheet};
use super::summary::Summary;
use crate::arguments::ReplayArguments;
use crate::failure::{Failure, Outcome};
use crate::field::{Field, FieldId, Meaning};
use crate::progress::Progress;
use crate::record::Record;
use crate::report::UnreadableLine;
use crate::sorter::{Sorted, Sorter};
use crate::words::{excerpt, printable};

const MAX_SHOWN_LINES: usize = 50;
/// A quoted cell of CSV may span this many lines.
const MAX_LINES_PER_ROW: usize = 100;

/// The records are sorted by their arrival.
pub(crate) fn read(arguments: &ReplayArguments, fields: &[Field]) -> Outcome<(Sorted, Summary)> {
    let mut reader = Reader {
        parser: Parser::new(fields, arguments.time_format.as_deref()),
        sorter: Sorter::default(),
        summary: Summary { with_value: vec![0; fields.len()], ..Summary::default() },
        hides_lines: fields.iter().any(|field| field.meaning == Meaning::Bearer),
        file: String::new(),
        unfinished: Vec::new(),
    };
    let mut progress = Progress::start("Reading", "lines", None);
    let standard_input = [PathBuf::from("-")];
    for path in if arguments.logs.is_empty() { &standard_input } else { &arguments.logs[..] } {
        reader.read_file(path, &mut progress)?;
    }
    let Reader { parser, sorter, mut summary, .. } = reader;
    complaint::check(&parser, fields, &summary)?;

    let sheets = || parser.sheets.iter().filter(|sheet| sheet.records > 0);
    summary.formats = sheets().map(|sheet| sheet.format.name()).collect();
    summary.formats.dedup();
    summary.is_coarse = parser.sheets.iter().map(Sheet::is_coarse).collect();
    summary.columns_read = (0..fields.len()).map(|id| sheets().find_map(|it| it.column_of(FieldId(id)))).collect();
    let largest = sheets().max_by_key(|sheet| sheet.records);
    summary.column_list = largest.map(|sheet| complaint::list(&sheet.columns)).unwrap_or_default();
    Ok((sorter.sorted()?, summary))
}

struct Reader<'a> {
    parser: Parser<'a>,
    sorter: Sorter,
    summary: Summary,
    /// A line may hold a token.
    hides_lines: bool,
    file: String,
    /// The lines of a row of CSV whose quote is still open, with their numbers and the reason.
    unfinished: Vec<(u64, Vec<u8>, BadLine)>,
}

impl Reader<'_> {
    fn read_file(&mut self, path: &Path, progress: &mut Progress) -> Outcome {
        self.file = if is_standard_input(path) { "standard input".into() } else { printable(&path.to_string_lossy()) };
        let mut lines = Lines::open(path).map_err(|error| Failure(format!("{}: {error}", self.file)))?;
        self.parser.start_file();
        for number in 1.. {
            progress.step();
            match lines.next() {
                Ok(Some(line)) => self.read_line(number, line)?,
                Ok(None) => break,
                // As when a file is still being compressed.
                Err(error) => {
                    self.reject(
                        number,
                        &[],
                        BadLine::Unreadable(format!("the rest of the file is lost: {error}").into()),
                    )?;
                    break;
                }
            }
        }
        self.give_up_unfinished()
    }

    fn read_line(&mut self, number: u64, line: &[u8]) -> Outcome {
        if line.len() > MAX_LINE_BYTES {
            return self.reject(number, line, "it is over the limit of 256 KiB".into());
        }
        let error = match self.parser.parse(line) {
            Ok(Parsed::Request(arrival)) => return self.give_up_unfinished().and_then(|()| self.accept(&arrival)),
            Ok(Parsed::Nothing) if self.unfinished.is_empty() || !line.contains(&b'"') => return Ok(()),
            Ok(Parsed::Nothing) => "it closes a quote".into(),
            Err(error) if self.unfinished.is_empty() && !Parser::goes_on(&error) => {
                return self.reject(number, line, error);
            }
            Err(error) => error,
        };
        self.unfinished.push((number, line.to_owned(), error));
        let row = self.unfinished.iter().map(|(_, line, _)| &line[..]).collect::<Vec<_>>().join(&b'\n');
        match self.parser.parse(&row) {
            Ok(Parsed::Request(arrival)) => {
                self.unfinished.clear();
                self.accept(&arrival)
            }
            Err(error)
                if Parser::goes_on(&error)
                    && self.unfinished.len() < MAX_LINES_PER_ROW
                    && row.len() < MAX_LINE_BYTES =>
            {
                Ok(())
            }
            _ => self.give_up_unfinished(),
        }
    }

    #[inline]
    fn give_up_unfinished(&mut self) -> Outcome {
        let unfinished = std::mem::take(&mut self.unfinished);
        unfinished.into_iter().try_for_each(|(number, line, error)| self.reject(number, &line, error))
    }

    fn accept(&mut self, arrival: &Arrival) -> Outcome {
        let (summary, record, moment) = (&mut self.summary, Record(&self.parser.record), arrival.moment);
        summary.requests += 1;
        summary.span =
            Some(summary.span.map_or((moment, moment), |(first, last)| (first.min(moment), last.max(moment))));
        for (count, value) in summary.with_value.iter_mut().zip(record.values()) {
            *count += u64::from(!value.is_empty());
        }
        summary.zoneless_times += u64::from(arrival.logged.lacks_zone);
        summary.moved_back += u64::from(arrival.is_moved_back);
        summary.busy_seconds += record.span(FieldId::DURATION).unwrap_or_default().as_secs_f64();
        self.sorter.push(moment.0, record.0)
    }

    fn reject(&mut self, number: u64, line: &[u8], error: BadLine) -> Outcome {
        let cause = match error {
            BadLine::Unreadable(cause) => cause,
            BadLine::Ambiguous(cause) => return Err(Failure(format!("{}, line {number}: {cause}", self.file))),
        };
        self.summary.unreadable_lines += 1;
        if self.summary.unreadable.len() < MAX_SHOWN_LINES {
            let (text, cause) = match cause.split_once('"').zip(cause.rsplit_once('"')) {
                _ if !self.hides_lines => (excerpt(line), printable(&cause)),
                Some(((before, _), (_, after))) => (String::new(), printable(&format!("{}{after}", before.trim_end()))),
                None => (String::new(), printable(&cause)),
            };
            self.summary.unreadable.push(UnreadableLine { file: self.file.clone(), line: number, cause, text });
        }
        Ok(())
    }
}
