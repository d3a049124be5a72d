//! What a wrong setting gives.

use std::error::Error;
use std::fmt;

/// A wrong setting. Its text names the backlog, the setting, the value and the mend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    backlog: String,
    setting: &'static str,
    problem: String,
}

impl ConfigError {
    pub(crate) fn new(backlog: &str, setting: &'static str, problem: &str) -> Self {
        Self { backlog: backlog.to_owned(), setting, problem: problem.to_owned() }
    }

    /// The builder method that was given the wrong value, or never called.
    pub fn setting(&self) -> &'static str {
        self.setting
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "backlog {:?}: {} {}", self.backlog, self.setting, self.problem)
    }
}

impl Error for ConfigError {}
