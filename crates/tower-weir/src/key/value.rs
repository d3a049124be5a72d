//! A key's value.

use std::fmt::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use http::HeaderValue;
use sha2::{Digest, Sha256};

const SIZE: usize = 64;
/// The kind and the length.
const HEADER: usize = 2;
const CAPACITY: usize = SIZE - HEADER;
const DIGEST: usize = 32;

const NONE: u8 = 0;
const TEXT: u8 = 1;
const IPV4: u8 = 2;
const IPV6: u8 = 3;
const JOINED: u8 = 4;
const LONG_TEXT: u8 = 5;
const LONG_JOINED: u8 = 6;

pub(super) const DEFAULT_IPV6_PREFIX: u8 = 64;

/// Who a request comes from. Make one with `into()` from text, bytes, a number, an address, or a pair of these.
///
/// - A key has a fixed size and never allocates. Text over 62 bytes is kept as its start and its SHA-256.
/// - A number is the same key as its decimal text.
/// - An IPv6 address stands for its /64, and an IPv4-mapped one for the IPv4 address.
/// - The pair `("ab", "c")` differs from `("a", "bc")`.
/// - `()` is the one key of a limit that has no keys.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
        // Masking a mapped address would put every IPv4 client in ::/64.
        match address.to_canonical() {
            IpAddr::V4(address) => {
                // One store of the whole word, which the table's read of it need not wait for.
                let word = u64::from(IPV4) | 4 << 8 | u64::from(u32::from_le_bytes(address.octets())) << 16;
                let mut bytes = [0; SIZE];
                bytes[..8].copy_from_slice(&word.to_le_bytes());
                Self(bytes)
            }
            IpAddr::V6(address) => {
                let prefix = ipv6_prefix.min(128);
                let network = address.to_bits() & !u128::MAX.checked_shr(prefix.into()).unwrap_or(0);
                Self::new(IPV6, &[prefix], &network.to_be_bytes()[..usize::from(prefix.div_ceil(8))])
            }
        }
    }

    pub(super) fn join(&self, other: &Self) -> Self {
        let (first, second) = (self.encoded(), other.encoded());
        if first.len() + second.len() <= CAPACITY {
            return Self::new(JOINED, first, second);
        }
        let digest = Sha256::new().chain_update(first).chain_update(second).finalize();
        let start = if self.0[0] == TEXT { self.content() } else { &[] };
        Self::new(LONG_JOINED, &start[..start.len().min(CAPACITY - DIGEST)], &digest)
    }

    pub(super) fn is_address(&self) -> bool {
        matches!(self.0[0], IPV4 | IPV6)
    }

    #[inline]
    pub(crate) fn is_none(&self) -> bool {
        self.0[0] == NONE
    }

    /// The kind, the length and the content: distinct for distinct keys, and the same on every machine.
    #[inline]
    pub(crate) fn encoded(&self) -> &[u8] {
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

fn write_text(f: &mut fmt::Formatter<'_>, text: &[u8]) -> fmt::Result {
    String::from_utf8_lossy(text).chars().try_for_each(|character| match character.is_control() {
        true => write!(f, "{}", character.escape_default()),
        false => f.write_char(character),
    })
}

fn write_key(f: &mut fmt::Formatter<'_>, encoded: &[u8]) -> fmt::Result {
    match encoded {
        [TEXT, _, text @ ..] => write_text(f, text),
        &[IPV4, _, a, b, c, d] => write!(f, "{}", Ipv4Addr::new(a, b, c, d)),
        [IPV6, _, prefix, network @ ..] => {
            let octets: [u8; 16] = std::array::from_fn(|index| network.get(index).copied().unwrap_or(0));
            write!(f, "{}/{prefix}", Ipv6Addr::from(octets))
        }
        [JOINED, _, parts @ ..] => {
            let (first, second) = parts.split_at(HEADER + usize::from(parts[1]));
            write_key(f, first)?;
            f.write_str(" + ")?;
            write_key(f, second)
        }
        [LONG_TEXT | LONG_JOINED, _, content @ ..] => {
            let (start, digest) = content.split_at(content.len() - DIGEST);
            write_text(f, start)?;
            f.write_str("...")?;
            digest[..4].iter().try_for_each(|byte| write!(f, "{byte:02x}"))
        }
        _ => f.write_str("*"),
    }
}

/// For people to read, with control characters escaped. Distinct keys can look the same.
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
