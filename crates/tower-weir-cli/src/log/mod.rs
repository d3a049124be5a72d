//! Reads logs into records, in order of arrival.

mod binding;
mod cells;
mod complaint;
mod format;
mod lines;
mod parser;
mod reader;
mod row;
mod sheet;
mod summary;
mod time;
mod value;

pub(crate) use reader::read;
pub(crate) use summary::Summary;
