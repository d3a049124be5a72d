//! The lines that share their columns, and the step from a row to a record.

use std::borrow::Cow;
use std::time::Duration;

use http::HeaderValue;

use super::binding::{self, Source};
use super::format::Format;
use super::row::{Columns, Row};
use super::time::{BadTime, Logged, Times};
use super::value;
use crate::field::{Field, FieldId, Meaning, Need};
use crate::record::{Moment, Record};
use crate::words::excerpt;

pub(super) enum BadLine {
    Unreadable(Cow<'static, str>),
    /// It stops the replay.
    Ambiguous(String),
}

impl From<&'static str> for BadLine {
    fn from(cause: &'static str) -> Self {
        Self::Unreadable(cause.into())
    }
}

/// When a request arrived, and how that is known.
pub(super) struct Arrival {
    pub(super) moment: Moment,
    pub(super) logged: Logged,
    pub(super) is_moved_back: bool,
}

pub(super) struct Sheet {
    pub(super) format: Format,
    pub(super) columns: Columns,
    /// How many lines fit these columns and had a good time, or no column for one.
    pub(super) rows: u64,
    pub(super) records: u64,
    /// For each field.
    sources: Vec<Vec<Source>>,
    /// How many columns there were when `sources` were found.
    bound_columns: usize,
    time_is_start: bool,
    times: Times,
}

impl Sheet {
    pub(super) fn new(format: Format, columns: Columns, fields: &[Field], time_format: Option<&str>) -> Self {
        let times = Times::new(time_format);
        let mut sheet = Self {
            format,
            columns,
            rows: 0,
            records: 0,
            sources: Vec::new(),
            bound_columns: 0,
            time_is_start: false,
            times,
        };
        sheet.bind(fields);
        sheet
    }

    fn bind(&mut self, fields: &[Field]) {
        let names = self.columns.names();
        self.sources = fields.iter().map(|field| binding::sources(field, names)).collect();
        // Only in JSON does a line lack a column that another has.
        if self.format != Format::Json {
            self.sources.iter_mut().for_each(|sources| sources.truncate(1));
        }
        self.bound_columns = names.len();
        self.time_is_start = self.column_of(FieldId::TIME).is_some_and(|name| binding::is_start(&name));
    }

    /// The name of the column that holds a field.
    pub(super) fn column_of(&self, field: FieldId) -> Option<String> {
        let names = self.sources[field.0].first()?.columns.iter().map(|column| &*self.columns.names()[*column]);
        Some(names.collect::<Vec<_>>().join("+"))
    }

    /// Whether a table's row has a cell for each field, and none that the header does not name.
    pub(super) fn check_width(&self, row: &Row) -> Result<(), &'static str> {
        if (self.columns.names().len()..row.len()).any(|column| row.get(column).is_some()) {
            return Err("it has more columns than the header");
        }
        match self.sources.iter().flatten().flat_map(|source| &source.columns).all(|column| *column < row.len()) {
            true => Ok(()),
            false => Err("it has fewer columns than the header"),
        }
    }

    pub(super) fn read(&mut self, row: &Row, fields: &[Field], record: &mut Vec<u8>) -> Result<Arrival, BadLine> {
        if self.columns.names().len() != self.bound_columns {
            self.bind(fields);
        }
        let logged = self.time(row);
        self.rows += u64::from(logged.is_ok() || self.sources[FieldId::TIME.0].is_empty());
        let logged = logged?;
        record.clear();
        let mut time_is_start = self.time_is_start;
        for (field, sources) in fields.iter().zip(&self.sources) {
            let cells = cells(sources, row).filter(|_| field.meaning != Meaning::Time);
            let write = |out: &mut Vec<u8>| match cells {
                Some(mut cells) => {
                    // Apache's `%D` counts microseconds, and its time is the request's start. nginx writes a fraction.
                    let is_apache = field.meaning == Meaning::Duration
                        && self.format == Format::Access
                        && cells.first().iter().all(u8::is_ascii_digit);
                    time_is_start |= is_apache;
                    cells.unit = cells.unit.or(is_apache.then_some(Duration::from_micros(1)));
                    write_value(field, cells, out)
                }
                None if field.meaning == Meaning::Address && field.need == Need::Always => Err("is missing".into()),
                None => Ok(()),
            };
            Record::pack(record, write)
                .map_err(|problem| BadLine::Unreadable(format!("its {} {problem}", field.name).into()))?;
        }
        self.records += 1;
        let lead = Record(record).number(FieldId::DURATION).filter(|_| !time_is_start).unwrap_or(0);
        Ok(Arrival { moment: Moment(logged.moment.0.saturating_sub_unsigned(lead)), logged, is_moved_back: lead > 0 })
    }

    fn time(&mut self, row: &Row) -> Result<Logged, BadLine> {
        let cells = cells(&self.sources[FieldId::TIME.0], row).ok_or("it has no time")?;
        let cell: Cow<'_, [u8]> = match cells.columns {
            [_] => cells.first().into(),
            // A time of day follows its date. A column `time` that has the date too needs no other.
            _ => match cells.each().last().filter(|last| last.iter().take(4).all(u8::is_ascii_digit)) {
                Some(whole) => whole.into(),
                None => cells.each().collect::<Vec<_>>().join(&b' ').into(),
            },
        };
        self.times.read(&cell).map_err(|error| match error {
            BadTime::Unreadable(problem) => {
                BadLine::Unreadable(format!("its time \"{}\" {problem}", excerpt(&cell)).into())
            }
            BadTime::Ambiguous(problem) => BadLine::Ambiguous(format!("the time \"{}\" {problem}", excerpt(&cell))),
        })
    }
}

/// A field's cells in one row.
#[derive(Clone, Copy)]
struct Cells<'a> {
    row: &'a Row,
    columns: &'a [usize],
    unit: Option<Duration>,
}

/// Those of the first source that has any.
fn cells<'a>(sources: &'a [Source], row: &'a Row) -> Option<Cells<'a>> {
    let mut each = sources.iter().map(|source| Cells { row, columns: &source.columns, unit: source.unit });
    each.find(|cells| cells.each().next().is_some())
}

impl<'a> Cells<'a> {
    fn each(self) -> impl Iterator<Item = &'a [u8]> {
        self.columns.iter().filter_map(|column| self.row.get(*column))
    }

    fn first(self) -> &'a [u8] {
        self.each().next().unwrap_or_default()
    }

    fn text(self) -> Cow<'a, str> {
        match self.columns {
            // The strict check is several times quicker.
            [_] => str::from_utf8(self.first()).map_or_else(|_| String::from_utf8_lossy(self.first()), Cow::from),
            _ => self.each().map(String::from_utf8_lossy).collect::<Vec<_>>().join("+").into(),
        }
    }

    fn sum(self, read: impl Fn(&str) -> Result<Option<u64>, &'static str>) -> Result<Option<u64>, &'static str> {
        self.each().try_fold(None, |sum: Option<u64>, cell| {
            Ok(read(String::from_utf8_lossy(cell).trim())?.map(|it| it.saturating_add(sum.unwrap_or(0))).or(sum))
        })
    }
}

fn write_value(field: &Field, cells: Cells<'_>, out: &mut Vec<u8>) -> Result<(), String> {
    let text = cells.text();
    let text = text.trim();
    let mut write = |text: &str| {
        out.extend_from_slice(text.as_bytes());
        Ok(None)
    };
    let number = match &field.meaning {
        Meaning::Time => Ok(None),
        Meaning::Duration | Meaning::Deadline => cells.sum(|text| {
            Ok(value::span(text, cells.unit.unwrap_or(Duration::from_secs(1)))?.map(|span| span.as_nanos() as u64))
        }),
        Meaning::Status => value::status(text),
        Meaning::Cost => cells.sum(|text| value::whole(text).map(Some)),
        Meaning::Priority => value::rank(text).map(Some),
        Meaning::Condition => Ok(value::is_true(text).then_some(1)),
        Meaning::Address => value::address(text, out).map(|()| None),
        Meaning::Route => write(value::route(text)),
        Meaning::Key | Meaning::Plan => write(text),
        Meaning::Bearer if !text.contains(' ') => write(&format!("Bearer {}", as_header(text))),
        Meaning::Header(_) | Meaning::Bearer => write(&as_header(text)),
    };
    match number {
        Ok(number) => out.extend(number.into_iter().flat_map(u64::to_le_bytes)),
        // A column that merely has a usual name may hold something else, and the replay can do without it.
        Err(_) if field.need == Need::Never && field.column.is_none() => {}
        Err(problem) => return Err(format!("\"{}\" {problem}", excerpt(text.as_bytes()))),
    }
    Ok(())
}

/// A log can hold characters that a header cannot.
fn as_header(text: &str) -> Cow<'_, str> {
    if HeaderValue::from_bytes(text.as_bytes()).is_ok() { text.into() } else { text.escape_debug().to_string().into() }
}
