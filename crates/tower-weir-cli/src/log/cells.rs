//! From the cells that hold a field to its value in a record.

use std::borrow::Cow;
use std::time::Duration;

use http::HeaderValue;

use super::binding::Source;
use super::row::Row;
use super::value;
use crate::field::{Field, Meaning, Need};
use crate::words::excerpt;

/// A field's cells in one row.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    row: &'a Row,
    pub(super) columns: &'a [usize],
    pub(super) unit: Option<Duration>,
}

/// Those of the first source that has any.
pub(super) fn cells<'a>(sources: &'a [Source], row: &'a Row) -> Option<Cells<'a>> {
    let mut each = sources.iter().map(|source| Cells { row, columns: &source.columns, unit: source.unit });
    each.find(|cells| cells.each().next().is_some())
}

impl<'a> Cells<'a> {
    pub(super) fn each(self) -> impl Iterator<Item = &'a [u8]> {
        self.columns.iter().filter_map(|column| self.row.get(*column))
    }

    pub(super) fn first(self) -> &'a [u8] {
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

pub(super) fn write_value(field: &Field, cells: Cells<'_>, out: &mut Vec<u8>) -> Result<(), String> {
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
        // A duration that fails is more likely in another unit, and those that pass would then be wrong too.
        Err(_) if field.need == Need::Never && field.column.is_none() && field.meaning != Meaning::Duration => {}
        Err(problem) => return Err(format!("\"{}\" {problem}", excerpt(text.as_bytes()))),
    }
    Ok(())
}

/// A log can hold characters that a header cannot.
fn as_header(text: &str) -> Cow<'_, str> {
    if HeaderValue::from_bytes(text.as_bytes()).is_ok() { text.into() } else { text.escape_debug().to_string().into() }
}
