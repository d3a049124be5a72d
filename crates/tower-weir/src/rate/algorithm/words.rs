//! Usage as 64-bit words, for a store to keep. Changing what they mean takes a new version of the record.

pub(crate) trait Words: Sized {
    fn write(&self, words: &mut Vec<u64>);

    /// `None` if the words run out or make no sense.
    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self>;
}
