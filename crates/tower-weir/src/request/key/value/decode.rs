//! Reads a key that a store has kept.

use super::{
    CAPACITY, DIGEST, HEADER, IPV4, IPV6, JOINED, Key, LONG_JOINED, LONG_TEXT, LONG_WITH_TOKEN, NONE, RANGE, TEXT,
    TOKEN, TOKEN_DIGEST,
};

impl Key {
    /// The key with this [encoding](Self::encoded) and these flags, if there can be one.
    pub(crate) fn decode(encoded: &[u8], flags: u8) -> Option<Self> {
        is_sound(encoded).then(|| Self::new(encoded[0], &encoded[HEADER..], &[]).flagged(flags))
    }
}

fn is_sound(encoded: &[u8]) -> bool {
    let [kind, length, content @ ..] = encoded else { return false };
    if usize::from(*length) != content.len() || content.len() > CAPACITY {
        return false;
    }
    match (*kind, content) {
        (NONE, []) | (TEXT, _) | (IPV4, [_, _, _, _]) | (RANGE, [0..=32, _, _, _, _]) => true,
        (RANGE, [0..=128, network @ ..]) => network.len() == 16,
        (IPV6, [prefix @ 0..=128, network @ ..]) => network.len() == usize::from(prefix.div_ceil(8)),
        (TOKEN, _) => content.len() == TOKEN_DIGEST,
        (LONG_TEXT | LONG_JOINED | LONG_WITH_TOKEN, _) => content.len() >= DIGEST,
        (JOINED, [_, first, ..]) => content
            .split_at_checked(HEADER + usize::from(*first))
            .is_some_and(|(first, second)| is_sound(first) && is_sound(second)),
        _ => false,
    }
}
