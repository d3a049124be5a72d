//! Takes a key apart again, to find the caller whom it names.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use sha2::{Digest, Sha256};

use super::{
    DEFAULT_IPV6_PREFIX, DIGEST, FINAL_HOST, HEADER, IPV4, IPV6, JOINED, Key, LONG_JOINED, LONG_TEXT, RANGE,
    SECOND_IS_TEXT, STARTS_WITH_TEXT, TEXT, TOKEN, TOKEN_DIGEST, UNMATCHABLE, padded,
};

impl Key {
    /// `None` for text that was too long to keep.
    pub(in crate::request::key) fn as_text(&self) -> Option<&str> {
        str::from_utf8(self.content()).ok().filter(|_| self.0[0] == TEXT)
    }

    /// The address, and how many of its bits are the key.
    pub(in crate::request::key) fn as_address(&self) -> Option<(IpAddr, u8)> {
        match *self.encoded() {
            [IPV4, _, a, b, c, d] => Some((Ipv4Addr::new(a, b, c, d).into(), 32)),
            [IPV6, _, prefix, ref network @ ..] => {
                let rest = if prefix == DEFAULT_IPV6_PREFIX { self.note() } else { 0 };
                Some((Ipv6Addr::from_bits(padded(network).to_bits() | u128::from(rest)).into(), prefix))
            }
            _ => None,
        }
    }

    pub(in crate::request::key) fn as_range(&self) -> Option<IpNet> {
        match *self.encoded() {
            [RANGE, _, prefix, a, b, c, d] => IpNet::new(Ipv4Addr::new(a, b, c, d).into(), prefix).ok(),
            [RANGE, _, prefix, ref network @ ..] => IpNet::new(padded(network).into(), prefix).ok(),
            _ => None,
        }
    }

    /// `None` for a pair that was too long to keep.
    pub(in crate::request::key) fn parts(&self) -> Option<[Self; 2]> {
        let [JOINED, _, parts @ ..] = self.encoded() else { return None };
        let (first, second) = parts.split_at(HEADER + usize::from(parts[1]));
        Some(
            [first, second]
                .map(|part| Self::new(part[0], &part[HEADER..], &[]).noting(self.note()).flagged(self.flags())),
        )
    }

    pub(in crate::request::key) fn has_final_host(&self) -> bool {
        self.flags() & FINAL_HOST != 0
    }

    pub(in crate::request::key) fn is_text(&self) -> bool {
        matches!(self.0[0], TEXT | LONG_TEXT)
    }

    /// Whether this is a pair that was too long to keep, and none of whose parts was a token's key.
    pub(in crate::request::key) fn is_long_pair_without_token(&self) -> bool {
        self.0[0] == LONG_JOINED
    }

    /// Whether this key, or its very first part, is known to be text.
    pub(in crate::request::key) fn starts_with_text(&self) -> bool {
        match self.0[0] {
            LONG_JOINED => self.content().len() > DIGEST || self.flags() & STARTS_WITH_TEXT != 0,
            _ => self.parts().map_or(self.is_text(), |[first, _]| first.starts_with_text()),
        }
    }

    /// Whether the second part of this long pair is known to have been text.
    pub(in crate::request::key) fn second_was_text(&self) -> bool {
        self.flags() & SECOND_IS_TEXT != 0
    }

    /// Stands for a name that means no caller and may hold a token, so it keeps only a hash.
    pub(in crate::request::key) fn unmatchable_secret(&self) -> Self {
        let hash = Sha256::digest(self.encoded())[..8].iter().fold(0, |hash, byte| hash << 8 | u64::from(*byte));
        Self::unmatchable(&format!("hidden name {hash:016x}"))
    }

    /// Text of any length becomes the key of that token.
    pub(in crate::request::key) fn hidden(self) -> Self {
        match (self.0[0], self.content()) {
            (TEXT, text) => Self::token(text),
            (LONG_TEXT, content) => Self::new(TOKEN, &content[content.len() - DIGEST..][..TOKEN_DIGEST], &[]),
            _ => self,
        }
    }

    /// This key or its first part, at any depth, that is of one of these kinds.
    pub(super) fn find(&self, kinds: &[u8]) -> Option<Self> {
        if kinds.contains(&self.0[0]) { Some(*self) } else { self.parts()?.iter().find_map(|part| part.find(kinds)) }
    }

    pub(crate) fn is_unmatchable(&self) -> bool {
        self.find(&[UNMATCHABLE]).is_some()
    }

    /// The key, if an override for it can ever apply. The error is the rest of a sentence.
    pub(crate) fn matchable(self) -> Result<Self, String> {
        match self.is_unmatchable() {
            true => Err(format!(
                "({self}) matches no caller; where the key is a pair, name both parts; write a range like 10.0.0.0/8, in \
                 a pair with under 40 bytes of text; and name a token with key::bearer().key(token)"
            )),
            false => Ok(self),
        }
    }

    /// The prefix length of the range that this key is or holds.
    pub(crate) fn range_prefix(&self) -> Option<u8> {
        Some(self.find(&[RANGE])?.as_range()?.prefix_len())
    }

    /// This key, with the range of this prefix length in place of its address.
    pub(crate) fn widened(&self, prefix: u8) -> Option<Self> {
        let Some([first, second]) = self.parts() else {
            return IpNet::new(self.as_address()?.0, prefix).ok().map(Self::range);
        };
        first.widened(prefix).map(|first| first.join(&second)).or_else(|| Some(first.join(&second.widened(prefix)?)))
    }
}
