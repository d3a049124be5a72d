//! The secret.

use std::ops::RangeInclusive;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

const LENGTH: RangeInclusive<usize> = 16..=512;

/// A token's digest. Digests are all of one length, so comparing them does not even tell how long the token is.
pub(crate) struct Token([u8; 32]);

impl Token {
    /// The error is the rest of a sentence.
    pub(crate) fn new(text: &str) -> Result<Self, String> {
        let mend = format!("give {} to {} visible ASCII characters, chosen at random", LENGTH.start(), LENGTH.end());
        if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("holds a space, a line end or a character outside ASCII; {mend}"));
        }
        if !LENGTH.contains(&text.len()) {
            return Err(format!("has {} characters; {mend}", text.len()));
        }
        Ok(Self(Sha256::digest(text).into()))
    }

    pub(crate) fn is(&self, offered: &[u8]) -> bool {
        self.0.ct_eq(&Sha256::digest(offered)[..]).into()
    }
}
