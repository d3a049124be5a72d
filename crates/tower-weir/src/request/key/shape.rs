//! What kind of key a source makes, so that a caller whom a person names gets the key that their requests get.

use ipnet::IpNet;

use super::value::DEFAULT_IPV6_PREFIX;
use super::{Key, authority, forwarded, range, token};

#[derive(Clone, Default)]
pub(crate) enum Shape {
    /// The user's code makes the key, so it may be of any kind.
    #[default]
    Any,
    Text,
    Host,
    Bearer,
    Address {
        ipv6_prefix: u8,
    },
    Pair(Box<[Shape; 2]>),
    /// None of these is itself a `FirstOf`.
    FirstOf(Vec<Shape>),
}

impl Shape {
    /// The key of the caller whom `name` means. A key that the source made stays as it is.
    pub(crate) fn key(&self, name: Key) -> Key {
        match self {
            Self::Any | Self::Text => name,
            _ if name.is_long_pair_without_token() => match self.has_bearer() && !self.may_make_long_pair(&name) {
                true => name.unmatchable_secret(),
                false => name,
            },
            Self::Host => authority::named(name),
            Self::Bearer if name.parts().is_some() => name.unmatchable_secret(),
            Self::Bearer => name.as_text().map_or_else(|| name.hidden(), token::named),
            Self::Address { ipv6_prefix } => address_key(name, *ipv6_prefix),
            Self::Pair(shapes) => match name.parts() {
                Some([first, second]) => shapes[0].key(first).join(&shapes[1].key(second)),
                None if self.may_hold_address() && is_range(&name) => Key::unmatchable(&name.to_string()),
                None if self.has_bearer() && name.is_text() => name.unmatchable_secret(),
                None => name,
            },
            Self::FirstOf(shapes) => key_among(shapes, name),
        }
    }

    /// What a builder's override is for. Its text comes from the operator, so it can be a range even where a request's
    /// key can be text. Keys that code makes could be either.
    pub(crate) fn keys_in_setting(&self, name: Key) -> impl Iterator<Item = Key> {
        let range = name.as_text().filter(|_| self.may_hold_address() && !name.is_only_text()).and_then(range::in_text);
        let keys = match range {
            _ if !self.has(&|shape| matches!(shape, Self::Address { .. })) => {
                [Some(self.key(name)), range.filter(|range| !range.is_unmatchable()).map(|range| self.key(range))]
            }
            _ => [Some(self.key(range.unwrap_or(name))), None],
        };
        keys.into_iter().flatten()
    }

    /// Whether every name is its own key.
    #[inline]
    pub(crate) fn is_literal(&self) -> bool {
        matches!(self, Self::Any | Self::Text)
    }

    pub(crate) fn may_hold_address(&self) -> bool {
        self.has(&|shape| matches!(shape, Self::Any | Self::Address { .. }))
    }

    pub(super) fn alternatives(&self) -> &[Self] {
        if let Self::FirstOf(shapes) = self { shapes } else { std::slice::from_ref(self) }
    }

    fn has_bearer(&self) -> bool {
        self.has(&|shape| matches!(shape, Self::Bearer))
    }

    /// Whether a request could have this long pair, which holds no token's key. If not, a token went in as text, and
    /// the pair's hash cannot be undone.
    fn may_make_long_pair(&self, pair: &Key) -> bool {
        let fits_second = |shape: &Self| !pair.second_was_text() || shape.may_be_text();
        match self {
            Self::Any => true,
            _ if self.always_has_token() || (pair.starts_with_text() && !self.may_start_with_text()) => false,
            Self::Pair(shapes) => fits_second(&shapes[1]),
            Self::FirstOf(shapes) => shapes.iter().enumerate().any(|(position, shape)| match position {
                0 => shape.may_make_long_pair(pair),
                _ if pair.starts_with_text() || shape.always_has_token() => false,
                1 => fits_second(shape),
                _ => !pair.second_was_text() && !matches!(shape, Self::Address { .. }),
            }),
            _ => false,
        }
    }

    fn always_has_token(&self) -> bool {
        match self {
            Self::Pair(shapes) => shapes.iter().any(Self::always_has_token),
            Self::FirstOf(shapes) => shapes.iter().all(Self::always_has_token),
            _ => matches!(self, Self::Bearer),
        }
    }

    /// Only the first alternative can be bare text, since the others have `()` before them.
    fn may_be_text(&self) -> bool {
        matches!(self.alternatives()[0], Self::Any | Self::Text | Self::Host)
    }

    fn may_start_with_text(&self) -> bool {
        match &self.alternatives()[0] {
            Self::Pair(shapes) => shapes[0].may_start_with_text(),
            shape => shape.may_be_text(),
        }
    }

    fn has(&self, is_wanted: &impl Fn(&Self) -> bool) -> bool {
        match self {
            Self::Pair(shapes) => shapes.iter().any(|shape| shape.has(is_wanted)),
            Self::FirstOf(shapes) => shapes.iter().any(|shape| shape.has(is_wanted)),
            _ => is_wanted(self),
        }
    }
}

fn is_range(name: &Key) -> bool {
    name.as_range().is_some() || name.as_text().and_then(range::in_text).is_some()
}

fn address_key(name: Key, ipv6_prefix: u8) -> Key {
    let in_text = |text: &str| range::in_text(text).or_else(|| forwarded::node(text.trim().as_bytes()).map(Key::from));
    let name = name.as_text().and_then(in_text).unwrap_or(name);
    // A /64 that was made from an address still knows that address.
    let address = name.as_address().map(|(address, prefix)| match prefix {
        DEFAULT_IPV6_PREFIX => IpNet::from(address),
        _ => IpNet::new(address, prefix).unwrap_or(address.into()),
    });
    match address.or_else(|| name.as_range()) {
        Some(IpNet::V4(range)) if range.prefix_len() < 32 => name,
        Some(range @ IpNet::V6(_)) if range.prefix_len() < ipv6_prefix => Key::range(range),
        Some(client) => Key::address(client.addr(), ipv6_prefix),
        None => name,
    }
}

fn key_among(shapes: &[Shape], mut name: Key) -> Key {
    let mut position = 0;
    while let Some([_, inner]) = name.parts().filter(|[mark, _]| mark.is_none() && position + 1 < shapes.len()) {
        (name, position) = (inner, position + 1);
    }
    let by_address = shapes.iter().find(|shape| matches!(shape, Shape::Address { .. }));
    let by_address = by_address.or_else(|| shapes.iter().find(|shape| matches!(shape, Shape::Any)));
    if by_address.is_none() && name.as_range().is_some() && shapes.iter().any(Shape::may_hold_address) {
        // The address is only a part of a pair.
        return Key::unmatchable(&name.to_string());
    }
    let shape = by_address.filter(|_| name.as_address().is_some() || name.as_range().is_some());
    shape.unwrap_or(&shapes[position]).key(name).in_position(position)
}
