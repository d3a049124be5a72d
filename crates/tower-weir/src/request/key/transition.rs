//! IPv6 addresses that stand for an IPv4 client. Grouping these by prefix would merge strangers, or split one client.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net};

/// Who is behind an IPv6 address.
pub(super) enum Client {
    Ipv4(Ipv4Addr),
    /// One IPv4 client behind a translator. Only the whole address tells it from the others.
    Translated,
    /// A network, whose hosts choose the rest of their address.
    Native,
}

pub(super) fn client(address: Ipv6Addr) -> Client {
    let last = Ipv4Addr::from_bits(address.to_bits() as u32);
    let public = |inner, otherwise| if is_public(inner) { Client::Ipv4(inner) } else { otherwise };
    match address.segments() {
        // Mapped (RFC 4291, 2.5.5.2).
        [0, 0, 0, 0, 0, 0xffff, ..] => Client::Ipv4(last),
        // `::` and `::1`.
        [0, 0, 0, 0, 0, 0, 0, _] => Client::Native,
        // Compatible (RFC 4291, 2.5.5.1), translated (RFC 2765, 2.1), and NAT64 (RFC 6052, 2.1).
        [0, 0, 0, 0, 0 | 0xffff, 0, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => public(last, Client::Translated),
        // Local NAT64, where each site chooses which bits hold the IPv4 address (RFC 8215, 5).
        [0x64, 0xff9b, 1, ..] => Client::Translated,
        // Teredo. The prefix is the server's, and the client's address is inverted (RFC 4380, 4).
        [0x2001, 0, ..] => public(!last, Client::Translated),
        // 6to4, which gives each IPv4 address a /48 (RFC 3056, 2).
        [0x2002, high, low, ..] => public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)), Client::Native),
        _ => Client::Native,
    }
}

/// A tunnel must not let an outsider pass for a local address, which may well be on an allow list.
fn is_public(address: Ipv4Addr) -> bool {
    let is_reserved = matches!(address.octets(), [0 | 224.., ..] | [100, 64..=127, ..]);
    !(is_reserved || address.is_private() || address.is_loopback() || address.is_link_local())
}

/// The range in which the keys of these addresses lie.
pub(super) fn range(range: IpNet) -> IpNet {
    let IpNet::V6(wide) = range else { return range.trunc() };
    let Client::Ipv4(inner) = client(wide.addr()) else { return range.trunc() };
    let start = if wide.addr().segments()[0] == 0x2002 { 16 } else { 96 };
    let narrow = wide.prefix_len().checked_sub(start).and_then(|prefix| Ipv4Net::new(inner, prefix.min(32)).ok());
    narrow.map_or(range, IpNet::V4).trunc()
}
