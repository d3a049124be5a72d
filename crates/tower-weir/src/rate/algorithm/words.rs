//! Usage as 64-bit words, for a store to keep. Changing what they mean takes a new version of the record.

use super::{Rule, Usage};

pub(crate) trait Words: Sized {
    fn write(&self, words: &mut Vec<u64>);

    /// `None` if the words run out or make no sense.
    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self>;
}

impl Usage {
    pub(crate) fn write(&self, words: &mut Vec<u64>) {
        match self {
            Self::Bucket(usage) => usage.write(words),
            Self::FixedWindow(usage) => usage.write(words),
            Self::Log(usage) => usage.write(words),
            Self::Smooth(usage) => usage.write(words),
            // A record keeps its lockout apart from the usages.
            Self::Lockout(_) => {}
        }
    }

    pub(crate) fn read(rule: &Rule, words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        match rule {
            Rule::Bucket(_) => Words::read(words).map(Self::Bucket),
            Rule::FixedWindow(_) => Words::read(words).map(Self::FixedWindow),
            Rule::Log(_) => Words::read(words).map(Self::Log),
            Rule::Smooth(_) => Words::read(words).map(Self::Smooth),
        }
    }
}
