//! Tells each line's format, and turns the line into a record.

use super::format::{Format, access, balancer, json, table};
use super::row::{Columns, Row};
use super::sheet::{Arrival, BadLine, Sheet};
use crate::field::{Field, FieldId};

const NO_FORMAT: &str = "it is in no known format";
/// Of each file, this many lines that are in no known format are tried as a header.
const MAX_LINES_BEFORE_HEADER: u64 = 1000;

pub(super) enum Parsed {
    Request(Arrival),
    /// An empty line, or a header.
    Nothing,
}

pub(super) struct Parser<'a> {
    fields: &'a [Field],
    time_format: Option<&'a str>,
    /// The first three are for all lines of the formats that have no header. Each distinct header adds one.
    pub(super) sheets: Vec<Sheet>,
    access: access::Splitter,
    /// The present file's header: its sheet, its text and its separator.
    table: Option<(usize, Vec<u8>, table::Splitter)>,
    /// The widest line that could be a header, but has no column for the time.
    pub(super) timeless_header: Option<Columns>,
    lines_tried_as_header: u64,
    row: Row,
    pub(super) record: Vec<u8>,
}

const ACCESS: usize = 0;
const BALANCER: usize = 1;
const JSON: usize = 2;

impl<'a> Parser<'a> {
    pub(super) fn new(fields: &'a [Field], time_format: Option<&'a str>) -> Self {
        let sheet =
            |format, names: &[&str]| Sheet::new(format, Columns::of(names.iter().copied()), fields, time_format);
        Self {
            fields,
            time_format,
            sheets: vec![
                sheet(Format::Access, &access::COLUMNS),
                sheet(Format::Balancer, &balancer::COLUMNS),
                sheet(Format::Json, &[]),
            ],
            access: access::Splitter::default(),
            table: None,
            timeless_header: None,
            lines_tried_as_header: 0,
            row: Row::default(),
            record: Vec::new(),
        }
    }

    pub(super) fn start_file(&mut self) {
        (self.table, self.lines_tried_as_header) = (None, 0);
    }

    /// Whether a table's row has failed only because a quoted cell may go on in the next line.
    pub(super) fn goes_on(error: &BadLine) -> bool {
        matches!(error, BadLine::Unreadable(cause) if cause == table::OPEN_QUOTE)
    }

    pub(super) fn parse(&mut self, line: &[u8]) -> Result<Parsed, BadLine> {
        if table::is_filler(line) {
            return Ok(Parsed::Nothing);
        }
        let Some((place, header, splitter)) = &mut self.table else { return self.parse_outside_table(line) };
        if line == header {
            return Ok(Parsed::Nothing);
        }
        let sheet = &mut self.sheets[*place];
        let parsed = splitter.split(line, &mut self.row).and_then(|()| sheet.check_width(&self.row));
        match parsed.map_err(BadLine::from).and_then(|()| sheet.read(*place, &self.row, self.fields, &mut self.record))
        {
            // What was taken for the header may have been a title. Or another file has been joined on, with its own.
            Err(error @ BadLine::Unreadable(_)) if sheet.records == 0 || sheet.columns.are_named_in(line) => {
                self.parse_outside_table(line).map_err(|_| error)
            }
            parsed => parsed.map(Parsed::Request),
        }
    }

    fn parse_outside_table(&mut self, line: &[u8]) -> Result<Parsed, BadLine> {
        let text = line.trim_ascii();
        let sheet = if text.starts_with(b"{") {
            json::split(text, &mut self.sheets[JSON].columns, &mut self.row).map(|()| JSON)
        } else if text == b"[" || text.starts_with(b"[{") {
            self.lines_tried_as_header = MAX_LINES_BEFORE_HEADER;
            Err("it starts a JSON array; put one object on each line, as jq -c '.[]' does")
        } else if access::time_in(text).is_some() {
            self.access.split(text, &mut self.sheets[ACCESS].columns, &mut self.row).map(|()| ACCESS)
        } else if balancer::first_column(text).is_some() {
            balancer::split(text, &mut self.row).map(|()| BALANCER)
        } else {
            return if self.take_as_header(line) { Ok(Parsed::Nothing) } else { Err(NO_FORMAT.into()) };
        };
        let place = sheet?;
        self.sheets[place].read(place, &self.row, self.fields, &mut self.record).map(Parsed::Request)
    }

    fn take_as_header(&mut self, line: &[u8]) -> bool {
        self.lines_tried_as_header += 1;
        if self.lines_tried_as_header > MAX_LINES_BEFORE_HEADER {
            return false;
        }
        for (splitter, columns) in table::Splitter::headers(line) {
            let sheet = Sheet::new(Format::Table, columns, self.fields, self.time_format);
            if sheet.column_of(FieldId::TIME).is_some() {
                let is_same =
                    |other: &Sheet| other.format == Format::Table && other.columns.names() == sheet.columns.names();
                let place = self.sheets.iter().position(is_same).unwrap_or_else(|| {
                    self.sheets.push(sheet);
                    self.sheets.len() - 1
                });
                self.table = Some((place, line.to_owned(), splitter));
                return true;
            }
            // A row of data has numbers, and may have secrets.
            let is_data = sheet.columns.names().iter().any(|name| name.starts_with(|it: char| it.is_ascii_digit()));
            if !is_data
                && sheet.columns.names().len() > self.timeless_header.as_ref().map_or(1, |other| other.names().len())
            {
                self.timeless_header = Some(sheet.columns);
            }
        }
        false
    }
}
