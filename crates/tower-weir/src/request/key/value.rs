//! A key's value.

mod decode;
mod inspect;

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use http::HeaderValue;
use ipnet::IpNet;
use sha2::{Digest, Sha256};

use super::transition::{self, Client};

const SIZE: usize = 64;
/// The kind and the length.
const HEADER: usize = 2;
const CAPACITY: usize = SIZE - HEADER;
const DIGEST: usize = 32;
/// How much of a token's SHA-256 is kept.
const TOKEN_DIGEST: usize = 16;
/// Where a key that is short enough has a note, which is no part of its value. A /64 notes the rest of the address that
/// it was made from, so that a layer with a longer prefix can tell which client is meant.
const NOTE: usize = FLAGS - 8;
/// Where a key that is not full has flags, which are no part of its value either.
const FLAGS: usize = SIZE - 1;
/// The host in this key has its final spelling. Text alone cannot say whether its port was the scheme's default.
const FINAL_HOST: u8 = 1;
// What is still known of a long pair. Two of those never fit in one key, so a pair can carry the flags of its parts.
const STARTS_WITH_TEXT: u8 = 2;
const SECOND_IS_TEXT: u8 = 4;
/// A source of text made this key, so it is no range, whatever it looks like.
const ONLY_TEXT: u8 = 8;

const NONE: u8 = 0;
const TEXT: u8 = 1;
const IPV4: u8 = 2;
const IPV6: u8 = 3;
const JOINED: u8 = 4;
const LONG_TEXT: u8 = 5;
const LONG_JOINED: u8 = 6;
const TOKEN: u8 = 7;
const LONG_WITH_TOKEN: u8 = 10;
// No request has a key of these kinds. They only name callers in overrides.
const RANGE: u8 = 8;
const UNMATCHABLE: u8 = 9;

pub(super) const DEFAULT_IPV6_PREFIX: u8 = 64;

/// The identity of a caller. Create one with `into()` from text, bytes, a number, an IP address, or a pair of these.
///
/// - A key has a fixed size and never allocates. Text over 62 bytes is stored as its first bytes and its SHA-256 hash.
/// - A number and its decimal text are the same key.
/// - All IPv6 addresses in one /64 are the same key, unless the layer sets another prefix. An IPv6 address that embeds
///   a client's IPv4 address (mapped, NAT64, 6to4 or Teredo) is the same key as that IPv4 address.
/// - The pair `("ab", "c")` differs from `("a", "bc")`.
/// - A limit without keys counts every request under the key `()`.
#[derive(Clone, Copy)]
// Aligned, so that it keeps its place in words when it is moved out of an `Option` or a `Result`.
#[repr(align(8))]
pub struct Key([u8; SIZE]);

impl Key {
    pub(crate) const NONE: Self = Self([NONE; SIZE]);

    /// The parts must fit in `CAPACITY` together.
    #[inline]
    fn new(kind: u8, first: &[u8], second: &[u8]) -> Self {
        let mut bytes = [0; SIZE];
        bytes[0] = kind;
        bytes[1] = (first.len() + second.len()) as u8;
        bytes[HEADER..][..first.len()].copy_from_slice(first);
        bytes[HEADER + first.len()..][..second.len()].copy_from_slice(second);
        Self(bytes)
    }

    #[inline]
    fn text(text: &[u8]) -> Self {
        if text.len() <= CAPACITY { Self::new(TEXT, text, &[]) } else { Self::long_text(text) }
    }

    fn long_text(text: &[u8]) -> Self {
        Self::new(LONG_TEXT, &text[..CAPACITY - DIGEST], &Sha256::digest(text))
    }

    #[inline]
    pub(super) fn address(address: IpAddr, ipv6_prefix: u8) -> Self {
        match address {
            IpAddr::V4(address) => Self::ipv4(address),
            IpAddr::V6(address) => match transition::client(address) {
                Client::Ipv4(inner) => Self::ipv4(inner),
                Client::Translated => Self::ipv6(address, 128),
                Client::Native => Self::ipv6(address, ipv6_prefix.min(128)),
            },
        }
    }

    #[inline]
    fn ipv4(address: Ipv4Addr) -> Self {
        // One store of the whole word, which the table's read of it need not wait for.
        let word = u64::from(IPV4) | 4 << 8 | u64::from(u32::from_le_bytes(address.octets())) << 16;
        let mut bytes = [0; SIZE];
        bytes[..8].copy_from_slice(&word.to_le_bytes());
        Self(bytes)
    }

    fn ipv6(address: Ipv6Addr, prefix: u8) -> Self {
        let network = address.to_bits() & !u128::MAX.checked_shr(prefix.into()).unwrap_or(0);
        let key = Self::new(IPV6, &[prefix], &network.to_be_bytes()[..usize::from(prefix.div_ceil(8))]);
        key.noting(address.to_bits() as u64)
    }

    /// It is never shorter than the key of an address in it, so where a pair has room for it, it has for those.
    pub(super) fn range(range: IpNet) -> Self {
        match transition::range(range) {
            IpNet::V4(range) => Self::new(RANGE, &[range.prefix_len()], &range.addr().octets()),
            IpNet::V6(range) => Self::new(RANGE, &[range.prefix_len()], &range.addr().octets()),
        }
    }

    pub(super) fn token(token: impl AsRef<[u8]>) -> Self {
        Self::new(TOKEN, &Sha256::digest(token)[..TOKEN_DIGEST], &[])
    }

    /// Stands for a name that can mean no caller, so that an override can refuse it.
    pub(super) fn unmatchable(what: &str) -> Self {
        Self::new(UNMATCHABLE, &what.as_bytes()[..what.len().min(CAPACITY)], &[])
    }

    pub(super) fn join(&self, other: &Self) -> Self {
        let (first, second) = (self.encoded(), other.encoded());
        if first.len() + second.len() <= CAPACITY {
            let note = if self.note() == 0 { other.note() } else { self.note() };
            return Self::new(JOINED, first, second).noting(note).flagged(self.flags() | other.flags());
        }
        if let Some(lost) = [self, other].into_iter().find_map(|part| part.find(&[RANGE, UNMATCHABLE])) {
            return Self::unmatchable(&lost.to_string());
        }
        let digest = Sha256::new().chain_update(first).chain_update(second).finalize();
        let start = if self.0[0] == TEXT { self.content() } else { &[] };
        let has_token = [self, other].iter().any(|part| part.find(&[TOKEN, LONG_WITH_TOKEN]).is_some());
        let kind = if has_token { LONG_WITH_TOKEN } else { LONG_JOINED };
        Self::new(kind, &start[..start.len().min(CAPACITY - DIGEST)], &digest)
            .flagged(if self.starts_with_text() { STARTS_WITH_TEXT } else { 0 })
            .flagged(if other.is_text() { SECOND_IS_TEXT } else { 0 })
    }

    /// This key, from an alternative that has `position` others before it. No text can pose as an address or a token.
    pub(super) fn in_position(self, position: usize) -> Self {
        match self.0[0] {
            IPV4 | IPV6 | TOKEN | RANGE | UNMATCHABLE => self,
            _ => (0..position).fold(self, |key, _| Self::NONE.join(&key)),
        }
    }

    fn noting(mut self, note: u64) -> Self {
        if self.encoded().len() <= NOTE {
            self.0[NOTE..FLAGS].copy_from_slice(&note.to_le_bytes());
        }
        self
    }

    fn note(&self) -> u64 {
        let note = self.0[..FLAGS].last_chunk().filter(|_| self.encoded().len() <= NOTE);
        note.map_or(0, |note| u64::from_le_bytes(*note))
    }

    pub(super) fn with_final_host(self) -> Self {
        self.flagged(FINAL_HOST)
    }

    pub(super) fn only_text(self) -> Self {
        self.flagged(ONLY_TEXT)
    }

    pub(super) fn is_only_text(&self) -> bool {
        self.flags() & ONLY_TEXT != 0
    }

    fn flagged(mut self, flags: u8) -> Self {
        if self.encoded().len() <= FLAGS {
            self.0[FLAGS] |= flags;
        }
        self
    }

    /// A full key may have come from a request, so its host is left as it is.
    pub(crate) fn flags(&self) -> u8 {
        if self.encoded().len() <= FLAGS { self.0[FLAGS] } else { FINAL_HOST }
    }

    #[inline]
    pub(crate) fn is_none(&self) -> bool {
        self.0[0] == NONE
    }

    /// The bytes that tell this key from every other. They are the same on every machine, so they can be signed or stored.
    #[inline]
    pub fn encoded(&self) -> &[u8] {
        &self.0[..HEADER + usize::from(self.0[1])]
    }

    /// The whole encoding, if it fits in two words. Its first byte is never 0xFF.
    #[inline]
    pub(crate) fn short(&self) -> Option<(u64, u64)> {
        let (words, _) = self.0.as_chunks();
        (HEADER + usize::from(self.0[1]) <= 16).then(|| (u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1])))
    }

    fn content(&self) -> &[u8] {
        &self.encoded()[HEADER..]
    }
}

impl PartialEq for Key {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.encoded() == other.encoded()
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.encoded().hash(state);
    }
}

fn write_text(f: &mut fmt::Formatter<'_>, text: &[u8]) -> fmt::Result {
    String::from_utf8_lossy(text).chars().try_for_each(|character| match character.is_control() {
        true => write!(f, "{}", character.escape_default()),
        false => f.write_char(character),
    })
}

fn padded(network: &[u8]) -> Ipv6Addr {
    std::array::from_fn::<u8, 16, _>(|index| network.get(index).copied().unwrap_or(0)).into()
}

fn write_key(f: &mut fmt::Formatter<'_>, encoded: &[u8]) -> fmt::Result {
    match encoded {
        [TEXT | UNMATCHABLE, _, text @ ..] => write_text(f, text),
        &[TOKEN, _, a, b, c, d, ..] => write!(f, "token {:08x}", u32::from_be_bytes([a, b, c, d])),
        &[RANGE, _, prefix, a, b, c, d] => write!(f, "{}/{prefix}", Ipv4Addr::new(a, b, c, d)),
        &[IPV4, _, a, b, c, d] => write!(f, "{}", Ipv4Addr::new(a, b, c, d)),
        [IPV6 | RANGE, _, prefix, network @ ..] => write!(f, "{}/{prefix}", padded(network)),
        [JOINED, _, parts @ ..] => {
            let (first, second) = parts.split_at(HEADER + usize::from(parts[1]));
            write_key(f, first)?;
            f.write_str(" + ")?;
            write_key(f, second)
        }
        [LONG_TEXT | LONG_JOINED | LONG_WITH_TOKEN, _, content @ ..] => {
            let (start, digest) = content.split_at(content.len() - DIGEST);
            write_text(f, start)?;
            f.write_str("...")?;
            digest[..4].iter().try_for_each(|byte| write!(f, "{byte:02x}"))
        }
        _ => f.write_str("*"),
    }
}

/// Formats the key for people to read, with control characters escaped. Different keys can look the same.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_key(f, self.encoded())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({self})")
    }
}

macro_rules! key_from {
    ($($($type:ty),+ => |$value:pat_param| $key:expr;)+) => {$($(
        impl From<$type> for Key {
            #[inline]
            fn from($value: $type) -> Self {
                $key
            }
        }
    )+)+};
}

key_from! {
    () => |()| Key::NONE;
    &Key => |key| *key;
    &[u8] => |bytes| Key::text(bytes);
    &str, String, &String, &HeaderValue => |text| Key::text(text.as_bytes());
    u8, u16, u32, u64, u128, usize, i32, i64 => |number| Key::text(itoa::Buffer::new().format(number).as_bytes());
    IpAddr => |address| Key::address(address, DEFAULT_IPV6_PREFIX);
    Ipv4Addr, Ipv6Addr => |address| IpAddr::from(address).into();
}

impl<A: Into<Key>, B: Into<Key>> From<(A, B)> for Key {
    fn from((first, second): (A, B)) -> Self {
        first.into().join(&second.into())
    }
}
