//! A TOML value with its key and its place.

use std::fmt::{self, Display};

use toml::de::DeValue;

use super::Read;
use crate::error::{Problem, quoted, suggest};

#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    /// An item of a list has the list's key.
    pub(crate) key: &'a str,
    pub(crate) at: usize,
    pub(crate) toml: &'a DeValue<'a>,
}

/// A key that a table may have.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) key: &'static str,
    pub(crate) value: Option<Value<'a>>,
    table: Value<'a>,
}

impl<'a> Value<'a> {
    pub(crate) fn problem(self, cause: impl Display) -> Problem {
        Problem { at: self.at, cause: cause.to_string() }
    }

    /// `problem` continues "key is value, ".
    pub(crate) fn fault(self, problem: impl Display) -> Problem {
        self.problem(format_args!("{} is {self}, {problem}", self.label()))
    }

    pub(crate) fn expected(self, wanted: impl Display) -> Problem {
        self.problem(format_args!("{} is {self}; give {wanted}", self.label()))
    }

    /// The key, quoted unless it is a plain word.
    fn label(self) -> String {
        let is_plain = self.key.len() <= 40 && self.key.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
        if is_plain { self.key.to_owned() } else { quoted(self.key) }
    }

    pub(crate) fn text(self, wanted: &str) -> Result<&'a str, Problem> {
        self.toml.as_str().map(str::trim).ok_or_else(|| self.expected(format_args!("{wanted}, in quotes")))
    }

    pub(crate) fn flag(self) -> Result<bool, Problem> {
        self.toml.as_bool().ok_or_else(|| self.expected("true or false, without quotes"))
    }

    /// A list's items. Any other value is a list of one.
    pub(crate) fn items(self) -> Vec<Self> {
        match self.toml.as_array() {
            Some(list) => {
                list.iter().map(|item| Self { at: item.span().start, toml: item.get_ref(), ..self }).collect()
            }
            None => vec![self],
        }
    }

    /// Reads each of the [`items`](Self::items).
    pub(crate) fn list<T>(self, read: impl FnMut(Self) -> Read<T>) -> Result<(Vec<T>, Vec<String>), Problem> {
        self.items().into_iter().map(read).collect()
    }

    /// A table's values, in the file's order.
    pub(crate) fn entries(self) -> Result<Vec<Self>, Problem> {
        let table = self.toml.as_table().ok_or_else(|| self.expected("a table"))?;
        let mut entries: Vec<_> = (table.iter())
            .map(|(key, value)| Self { key: key.get_ref(), at: key.span().start, toml: value.get_ref() })
            .collect();
        entries.sort_by_key(|entry| entry.at);
        Ok(entries)
    }

    pub(crate) fn field(self, key: &'static str) -> Field<'a> {
        let entry = self.toml.as_table().and_then(|table| table.get_key_value(key));
        let value = entry.map(|(found, value)| Self { key, at: found.span().start, toml: value.get_ref() });
        Field { key, value, table: self }
    }

    /// The fields of a table that has no others.
    pub(crate) fn fields<const N: usize>(self, keys: [&'static str; N]) -> Result<[Field<'a>; N], Problem> {
        if !self.toml.is_table() {
            return Err(self.expected(format_args!("a table, whose keys are {}", keys.join(", "))));
        }
        self.has_only(&keys)?;
        Ok(keys.map(|key| self.field(key)))
    }

    pub(crate) fn has_only(self, keys: &[&str]) -> Result<(), Problem> {
        let Some(unknown) = self.entries()?.into_iter().find(|entry| !keys.contains(&entry.key)) else { return Ok(()) };
        let nearest = suggest(unknown.key, keys.iter().copied());
        Err(unknown.problem(format_args!("unknown key {} in {}; {nearest}", quoted(unknown.key), self.label())))
    }
}

impl<'a> Field<'a> {
    pub(crate) fn needed(self, example: &str) -> Result<Value<'a>, Problem> {
        let Self { key, value, table } = self;
        value.ok_or_else(|| {
            table.problem(format_args!("{} lacks {key}; add it, as in {key} = {example}", table.label()))
        })
    }

    pub(crate) fn optional<T>(self, read: impl FnOnce(Value<'a>) -> Read<T>) -> Result<Option<(T, String)>, Problem> {
        self.value.map(read).transpose()
    }
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.toml {
            DeValue::String(text) => f.write_str(&quoted(text)),
            DeValue::Integer(number) => write!(f, "{:.40}", number.to_string()),
            DeValue::Float(number) => write!(f, "{:.40}", number.as_str()),
            DeValue::Boolean(flag) => write!(f, "{flag}"),
            DeValue::Datetime(date) => write!(f, "{date}"),
            DeValue::Array(list) if list.is_empty() => f.write_str("an empty list"),
            DeValue::Array(_) => f.write_str("a list"),
            DeValue::Table(_) => f.write_str("a table"),
        }
    }
}
