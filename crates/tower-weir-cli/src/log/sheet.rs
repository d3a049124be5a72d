//! The lines that share their columns, and the step from a row to a record.

use std::borrow::Cow;
use std::time::Duration;

use super::binding::{self, Source};
use super::cells::{cells, write_value};
use super::format::Format;
use super::row::{Columns, Row};
use super::time::{BadTime, Logged, Times};
use crate::field::{Field, FieldId, Meaning, Need};
use crate::record::{Moment, Record};
use crate::words::excerpt;

/// What Caddy writes for a credential.
const REDACTED: &str = "REDACTED";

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
    coarse_records: u64,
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
            coarse_records: 0,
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

    /// In a finer log, a few times happen to be whole seconds.
    pub(super) fn is_coarse(&self) -> Option<bool> {
        (self.records > 0).then_some(self.coarse_records as f64 > 0.9 * self.records as f64)
    }

    /// `place` is the sheet's own among the others. The record has it in place of the time.
    pub(super) fn read(
        &mut self,
        place: usize,
        row: &Row,
        fields: &[Field],
        record: &mut Vec<u8>,
    ) -> Result<Arrival, BadLine> {
        if self.columns.names().len() != self.bound_columns {
            self.bind(fields);
        }
        let logged = self.time(row);
        self.rows += u64::from(logged.is_ok() || self.sources[FieldId::TIME.0].is_empty());
        let logged = logged?;
        // Apache's `%D` counts microseconds, and its time is the request's start. nginx writes a fraction.
        let duration = cells(&self.sources[FieldId::DURATION.0], row).filter(|_| self.format == Format::Access);
        let is_apache = duration.is_some_and(|cells| cells.first().iter().all(u8::is_ascii_digit));
        record.clear();
        for (field, sources) in fields.iter().zip(&self.sources) {
            let mut cells = cells(sources, row);
            if let Some(cells) = cells.as_mut().filter(|_| is_apache && field.meaning == Meaning::Duration) {
                cells.unit = cells.unit.or(Some(Duration::from_micros(1)));
            }
            if field.need == Need::Always && cells.is_some_and(|cells| cells.first() == REDACTED.as_bytes()) {
                let name = &field.name;
                return Err(BadLine::Ambiguous(format!(
                    "the server wrote {REDACTED} in place of {name}, so all callers would look like one; add --field \
                     {name}=COLUMN with another column that tells them apart"
                )));
            }
            let write = |out: &mut Vec<u8>| match cells {
                _ if field.meaning == Meaning::Time => {
                    out.extend((place as u32).to_le_bytes());
                    Ok(())
                }
                Some(cells) => write_value(field, cells, out),
                None => Ok(()),
            };
            let unreadable = |problem| BadLine::Unreadable(format!("its {} {problem}", field.name).into());
            Record::pack(record, write).map_err(unreadable)?;
        }
        self.check_is_request(Record(record), row, fields)?;
        self.records += 1;
        self.coarse_records += u64::from(logged.is_coarse);
        let lead = Record(record).number(FieldId::DURATION).filter(|_| !self.time_is_start && !is_apache).unwrap_or(0);
        Ok(Arrival { moment: Moment(logged.moment.0.saturating_sub_unsigned(lead)), logged, is_moved_back: lead > 0 })
    }

    fn check_is_request(&self, record: Record<'_>, row: &Row, fields: &[Field]) -> Result<(), &'static str> {
        let present =
            || fields.iter().zip(record.values()).filter(|(_, value)| !value.is_empty()).map(|(field, _)| field);
        // A server writes its own messages to the same file, and some have a duration.
        let has = |name: &str| self.columns.find(name).is_some_and(|column| row.get(column).is_some());
        if self.format == Format::Json
            && present().all(|it| matches!(it.meaning, Meaning::Time | Meaning::Duration))
            && has("level")
            && has("msg")
        {
            return Err("it is a message of the server's, and not a request");
        }
        // A server always knows its peer, so a layer has no rule for a request without one. Another key may stand in.
        let lacks_address = fields[FieldId::ADDRESS.0].need == Need::Always && record.bytes(FieldId::ADDRESS).is_none();
        if lacks_address && !present().any(|field| field.identifies) { Err("its ip is missing") } else { Ok(()) }
    }

    fn time(&mut self, row: &Row) -> Result<Logged, BadLine> {
        let cells = cells(&self.sources[FieldId::TIME.0], row).ok_or("it has no time")?;
        let cell: Cow<'_, [u8]> = match cells.columns {
            [_] => cells.first().into(),
            // A time of day follows its date. A column `time` that has the date too needs no other.
            _ => match cells.each().last().filter(|last| last.len() > 8 && last[..4].iter().all(u8::is_ascii_digit)) {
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
