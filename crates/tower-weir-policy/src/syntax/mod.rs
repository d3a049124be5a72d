//! Reads TOML values as people write them, and remembers where each stood.

mod scalar;
mod settings;
mod time;
mod value;

pub(crate) use scalar::{choice, header, number, share, whole};
pub(crate) use settings::Settings;
pub(crate) use time::{date, duration};
pub(crate) use value::{Field, Value};

use crate::error::Problem;

/// What a value means, and the same in words.
pub(crate) type Read<T> = Result<(T, String), Problem>;
