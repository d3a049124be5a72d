//! What a wrong setting gives.

use std::error::Error;
use std::fmt;

/// The error for an invalid setting. Its message names the backlog, the setting and the value, and says how to fix it.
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

    /// Returns the name of the builder method that was given an invalid value, or that is required and was not called.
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
