//! A number that a user's layer reports.

/// One present reading of a custom layer, such as the length of its line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    name: &'static str,
    label: &'static str,
    value: f64,
    is_flag: bool,
}

impl Figure {
    /// A number. `name` is for programs, as in `waiting`, and `label` is for people, as in `In line`.
    pub fn new(name: &'static str, label: &'static str, value: f64) -> Self {
        Self { name, label, value, is_flag: false }
    }

    /// A yes or a no. Its value is 1 or 0.
    pub fn flag(name: &'static str, label: &'static str, is_set: bool) -> Self {
        Self { name, label, value: u8::from(is_set).into(), is_flag: true }
    }

    /// The name for programs.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The words for people.
    pub fn label(&self) -> &'static str {
        self.label
    }

    /// The reading.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// Whether the reading is a yes or a no.
    pub fn is_flag(&self) -> bool {
        self.is_flag
    }
}
