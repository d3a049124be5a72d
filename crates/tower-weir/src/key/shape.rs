//! What kind of key a source makes, so that a caller whom a person names gets the key that their requests get.

use ipnet::IpNet;

use super::value::DEFAULT_IPV6_PREFIX;
use super::{Key, bearer, forwarded, host, range};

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
            Self::Host => name.as_text().map_or(name, |text| host::key(text, None)),
            Self::Bearer => name.as_text().map_or_else(|| name.hidden(), bearer::named),
            Self::Address { ipv6_prefix } => address_key(name, *ipv6_prefix),
            Self::Pair(shapes) => match name.parts() {
                Some([first, second]) => shapes[0].key(first).join(&shapes[1].key(second)),
                None if matches!(shapes[0], Self::Bearer) && name.is_long_pair_of_text() => Key::unmatchable("a token"),
                None if self.has(&|shape| matches!(shape, Self::Bearer)) => name.hidden(),
                None => name,
            },
            Self::FirstOf(shapes) => key_among(shapes, name),
        }
    }

    /// What a builder's override is for. Its text comes from the operator, so it can be a range even where a request's
    /// key can be text. Keys that code makes could be either.
    pub(crate) fn keys_in_setting(&self, name: Key) -> impl Iterator<Item = Key> {
        let range = name.as_text().filter(|_| self.may_hold_address()).and_then(range::in_text);
        let keys = match (self, range) {
            (Self::Any, range) => [Some(name), range.filter(|range| !range.is_unmatchable())],
            (_, range) => [Some(self.key(range.unwrap_or(name))), None],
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

    fn has(&self, is_wanted: &impl Fn(&Self) -> bool) -> bool {
        match self {
            Self::Pair(shapes) => shapes.iter().any(|shape| shape.has(is_wanted)),
            Self::FirstOf(shapes) => shapes.iter().any(|shape| shape.has(is_wanted)),
            _ => is_wanted(self),
        }
    }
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
    let shape = by_address.filter(|_| name.as_address().is_some() || name.as_range().is_some());
    shape.unwrap_or(&shapes[position]).key(name).in_position(position)
}
