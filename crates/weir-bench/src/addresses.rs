//! The clients of the keyed cases.

use std::net::{IpAddr, Ipv4Addr};

/// `count` distinct addresses, scattered over all of IPv4.
pub(crate) fn addresses(count: u32) -> impl Iterator<Item = IpAddr> {
    // Multiplying by an odd number never maps two indices to one.
    (0..count).map(|index| Ipv4Addr::from_bits(index.wrapping_mul(0x9E37_79B1)).into())
}
