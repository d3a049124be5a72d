//! A line as named columns, whatever its format.

use std::ops::Range;

use foldhash::HashMap;

/// A log that makes up names as it goes has no more columns than this.
pub(super) const MAX_COLUMNS: usize = 2000;

/// The names of a log's columns, in order of their first appearance.
#[derive(Default)]
pub(super) struct Columns {
    names: Vec<String>,
    places: HashMap<Vec<u8>, usize>,
}

impl Columns {
    pub(super) fn of(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names: Vec<String> = names.into_iter().take(MAX_COLUMNS).map(Into::into).collect();
        Self { places: names.iter().map(|name| name.clone().into_bytes()).zip(0..).collect(), names }
    }

    pub(super) fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether at least two of the names are in the line.
    pub(super) fn are_named_in(&self, line: &[u8]) -> bool {
        let line = String::from_utf8_lossy(line).to_lowercase();
        self.names.iter().filter(|name| !name.is_empty() && line.contains(&name.to_lowercase())).nth(1).is_some()
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.places.get(name.as_bytes()).copied()
    }

    /// The column of this name. It is added if it is new, and there is room.
    pub(super) fn place(&mut self, name: &[u8]) -> Option<usize> {
        const MAX_NAME_BYTES: usize = 200;
        if let Some(place) = self.places.get(name) {
            return Some(*place);
        }
        (self.names.len() < MAX_COLUMNS && name.len() <= MAX_NAME_BYTES).then(|| {
            self.places.insert(name.to_owned(), self.names.len());
            self.names.push(String::from_utf8_lossy(name).into_owned());
            self.names.len() - 1
        })
    }
}

/// The cells of one line.
#[derive(Default)]
pub(super) struct Row {
    pub(super) text: Vec<u8>,
    /// By column, as places in `text`.
    cells: Vec<Range<usize>>,
}

impl Row {
    pub(super) fn start(&mut self, text: &[u8]) {
        self.text.clear();
        self.text.extend_from_slice(text);
        self.cells.clear();
    }

    pub(super) fn set(&mut self, column: usize, cell: Range<usize>) {
        if self.cells.len() <= column {
            self.cells.resize(column + 1, 0..0);
        }
        self.cells[column] = cell;
    }

    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    /// `None` if the cell is empty, or has the dash that logs write for that.
    pub(super) fn get(&self, column: usize) -> Option<&[u8]> {
        let cell = self.text.get(self.cells.get(column)?.clone())?.trim_ascii();
        (!matches!(cell, b"" | b"-")).then_some(cell)
    }
}
