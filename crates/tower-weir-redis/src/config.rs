//! What a wrong setting gives.

use std::{error::Error, fmt};

/// The error for an invalid setting. Its message names the setting and the value, and says how to fix it. It never
/// contains a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    setting: &'static str,
    message: Box<str>,
}

impl ConfigError {
    /// `problem` continues a sentence that starts with the setting's name.
    pub(crate) fn new(subject: impl fmt::Display, setting: &'static str, problem: impl fmt::Display) -> Self {
        Self { setting, message: format!("{subject}: {setting} {problem}").into() }
    }

    /// Returns the name of the argument or builder method that was given an invalid value.
    pub fn setting(&self) -> &'static str {
        self.setting
    }
}

impl Error for ConfigError {}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
