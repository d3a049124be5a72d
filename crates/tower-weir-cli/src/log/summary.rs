//! What reading the logs has shown.

use crate::field::FieldId;
use crate::record::Moment;
use crate::report::UnreadableLine;

#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) requests: u64,
    /// The first and the last arrival.
    pub(crate) span: Option<(Moment, Moment)>,
    /// For each field, how many requests have a value.
    pub(crate) with_value: Vec<u64>,
    /// For each sheet that has requests, whether its times are whole seconds.
    pub(crate) is_coarse: Vec<Option<bool>>,
    pub(crate) zoneless_times: u64,
    /// Requests that arrived one duration before their line's time.
    pub(crate) moved_back: u64,
    /// The sum of all durations, in seconds.
    pub(crate) busy_seconds: f64,
    pub(crate) unreadable_lines: u64,
    /// The first of them.
    pub(crate) unreadable: Vec<UnreadableLine>,
    pub(crate) formats: Vec<&'static str>,
    /// For each field, the column that held it.
    pub(crate) columns_read: Vec<Option<String>>,
    /// The names of all the columns, as a list for people.
    pub(crate) column_list: String,
}

impl Summary {
    /// Whether any request has a value for the field.
    pub(crate) fn has(&self, field: FieldId) -> bool {
        self.with_value[field.0] > 0
    }

    pub(crate) fn has_whole_seconds(&self) -> bool {
        self.is_coarse.contains(&Some(true))
    }
}
