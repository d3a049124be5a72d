//! Hands the keys of a table to a builder, and describes them on the way.

use super::{Read, Value};
use crate::error::Problem;

/// The keys that are asked for are the valid ones, so none can be accepted and then ignored.
///
/// Problems wait for [`finish`](Self::finish): a misspelt key explains more than what follows from it.
pub(crate) struct Settings<'a, B> {
    table: Value<'a>,
    known: Vec<&'static str>,
    builder: B,
    words: Vec<String>,
    problem: Option<Problem>,
}

impl<'a, B> Settings<'a, B> {
    pub(crate) fn new(table: Value<'a>, builder: B) -> Self {
        Self { table, known: Vec::new(), builder, words: Vec::new(), problem: None }
    }

    /// Allows a key that is read elsewhere.
    pub(crate) fn allow(mut self, key: &'static str) -> Self {
        self.known.push(key);
        self
    }

    /// Describes what follows from keys that are left out.
    pub(crate) fn note(mut self, phrase: &str) -> Self {
        self.words.push(phrase.to_owned());
        self
    }

    /// Calls the builder for something that the file does not say.
    pub(crate) fn adjust(mut self, method: impl FnOnce(B) -> B) -> Self {
        self.builder = method(self.builder);
        self
    }

    /// Applies what was read. `phrase` describes it, with the value's words in place of `{}`.
    pub(crate) fn apply<T>(mut self, read: Read<T>, method: impl FnOnce(B, T) -> B, phrase: &str) -> Self {
        match read {
            Ok((meaning, words)) => {
                self.builder = method(self.builder, meaning);
                self.words.push(phrase.replace("{}", &words));
            }
            Err(problem) => self.problem = self.problem.or(Some(problem)),
        }
        self
    }

    pub(crate) fn set<T>(
        self,
        key: &'static str,
        read: impl FnOnce(Value<'a>) -> Read<T>,
        method: impl FnOnce(B, T) -> B,
        phrase: &str,
    ) -> Self {
        match self.table.field(key).value {
            Some(value) => self.allow(key).apply(read(value), method, phrase),
            None => self.allow(key),
        }
    }

    /// For a method that may be called several times, whose key takes one value or a list.
    pub(crate) fn each<T>(
        self,
        key: &'static str,
        read: impl FnMut(Value<'a>) -> Read<T>,
        method: impl Fn(B, T) -> B,
        phrase: &str,
    ) -> Self {
        self.several(key, |list| Ok(list.items()), read, method, phrase)
    }

    /// For a method that may be called several times, whose key takes the values that `split` finds.
    pub(crate) fn several<T>(
        mut self,
        key: &'static str,
        split: impl FnOnce(Value<'a>) -> Result<Vec<Value<'a>>, Problem>,
        mut read: impl FnMut(Value<'a>) -> Read<T>,
        method: impl Fn(B, T) -> B,
        phrase: &str,
    ) -> Self {
        match self.table.field(key).value.map_or(Ok(Vec::new()), split) {
            Ok(values) => {
                for value in values {
                    if self.problem.is_none() {
                        self = self.apply(read(value), &method, phrase);
                    }
                }
            }
            Err(problem) => self.problem = self.problem.or(Some(problem)),
        }
        self.allow(key)
    }

    /// For a method without arguments, whose key takes true or false.
    pub(crate) fn flag(self, key: &'static str, method: impl FnOnce(B) -> B, phrase: &str) -> Self {
        match self.table.field(key).value.map_or(Ok(false), Value::flag) {
            Ok(false) => self.allow(key),
            on => self.allow(key).apply(on.map(|_| ((), String::new())), |builder, ()| method(builder), phrase),
        }
    }

    /// Notes a problem that involves more than one value.
    pub(crate) fn require(mut self, check: Result<(), Problem>) -> Self {
        self.problem = self.problem.or(check.err());
        self
    }

    pub(crate) fn finish(self) -> Result<(B, Vec<String>), Problem> {
        self.table.has_only(&self.known)?;
        self.problem.map_or(Ok((self.builder, self.words)), Err)
    }
}
