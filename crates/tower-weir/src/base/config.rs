//! What a wrong setting gives.

use std::error::Error;
use std::fmt;
use std::time::Duration;

/// The error for an invalid setting. Its message names the layer, the setting and the value, and says how to fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    setting: &'static str,
    message: String,
}

impl ConfigError {
    /// Returns the name of the builder method that was given an invalid value, or that is required and was not called.
    pub fn setting(&self) -> &'static str {
        self.setting
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for ConfigError {}

/// Whose settings are being checked.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) kind: &'static str,
    pub(crate) name: &'a str,
}

impl Subject<'_> {
    /// `problem` continues a sentence that starts with the setting's name.
    pub(crate) fn error(self, setting: &'static str, problem: impl fmt::Display) -> ConfigError {
        ConfigError { setting, message: format!("{} {:?}: {setting} {problem}", self.kind, self.name) }
    }

    pub(crate) fn not_zero(self, setting: &'static str, time: impl Into<Option<Duration>>) -> Result<(), ConfigError> {
        if time.into() == Some(Duration::ZERO) {
            Err(self.error(setting, "is 0; give a time above zero"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn share(self, setting: &'static str, share: f64) -> Result<(), ConfigError> {
        if share > 0.0 && share <= 1.0 {
            return Ok(());
        }
        Err(self.error(setting, format_args!("({share}) is not a share; give above 0 and up to 1, as 0.5 for half")))
    }
}
