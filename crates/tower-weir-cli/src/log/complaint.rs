//! The errors for logs that lack what a replay needs.

use super::format::Format;
use super::parser::Parser;
use super::row::Columns;
use super::summary::Summary;
use crate::failure::{Failure, Outcome};
use crate::field::{Field, FieldId, Meaning, Need};
use crate::words::{counted, excerpt};

const MAX_LISTED_COLUMNS: usize = 100;
const MAX_LISTED_LINES: usize = 3;

pub(super) fn list(columns: &Columns) -> String {
    let names = columns.names().iter().filter(|name| !name.is_empty());
    let shown: Vec<_> = names.clone().take(MAX_LISTED_COLUMNS).map(|name| excerpt(name.as_bytes())).collect();
    match names.count() - shown.len() {
        0 => shown.join(", "),
        more => format!("{}, and {more} more", shown.join(", ")),
    }
}

pub(super) fn check(parser: &Parser<'_>, fields: &[Field], summary: &Summary) -> Outcome {
    // One stray line of another format must not stop the rest.
    let most_rows = parser.sheets.iter().map(|sheet| sheet.rows).max().unwrap_or(0);
    let sheets = parser.sheets.iter().filter(|it| it.records > 0 || (it.rows > 0 && it.rows == most_rows));
    for sheet in sheets.filter(|sheet| sheet.format == Format::Table || sheet.rows > most_rows / 100) {
        let is_needed = |field: &Field| match field.column.as_deref() {
            Some(column) => !column.is_empty(),
            None => field.need == Need::Always || (field.need == Need::WithDurations && summary.has(FieldId::DURATION)),
        };
        let lacking =
            (0..).zip(fields).filter(|(id, field)| is_needed(field) && sheet.column_of(FieldId(*id)).is_none());
        let lacking: Vec<_> = lacking.map(|(_, field)| lack(field)).collect();
        if !lacking.is_empty() {
            let (format, columns) = (sheet.format.name(), list(&sheet.columns));
            let escape = "If no request has a field, leave its column out, as in --field NAME=";
            let lacking = lacking.join("\n");
            return Err(Failure(format!("{lacking}\nThe columns of this log ({format}) are: {columns}\n{escape}")));
        }
    }
    if summary.requests > 0 { Ok(()) } else { Err(nothing_readable(parser, fields, summary)) }
}

fn lack(field: &Field) -> String {
    let name = &field.name;
    let what = match field.meaning {
        Meaning::Header(_) | Meaning::Bearer => "the header ",
        Meaning::Key => "the key ",
        Meaning::Plan => "the plan ",
        Meaning::Cost => "the cost ",
        Meaning::Priority => "the priority ",
        _ => "",
    };
    match &field.column {
        Some(column) => format!("--field {name}={column} names a column that the log lacks"),
        None => {
            format!("the replay needs {what}{name:?}, and the log has no such column; add --field {name}=COLUMN")
        }
    }
}

fn nothing_readable(parser: &Parser<'_>, fields: &[Field], summary: &Summary) -> Failure {
    let mut lines = vec![match summary.unreadable_lines {
        0 => format!("the log has no requests; expected {}", Format::EXPECTED),
        count => {
            format!("no line of the log is readable, of {}; expected {}", counted(count, "line"), Format::EXPECTED)
        }
    }];
    lines.extend(summary.unreadable.iter().take(MAX_LISTED_LINES).map(|line| format!("  {line}")));
    if let Some(header) = parser.timeless_header.as_ref().filter(|_| parser.sheets.iter().all(|sheet| sheet.rows == 0))
    {
        lines.push(format!("If this is CSV, {}", lack(&fields[FieldId::TIME.0])));
        lines.push(format!("Its columns are: {}", list(header)));
    }
    Failure(lines.join("\n"))
}
