//! The client's address, behind any proxies.

use std::net::{IpAddr, SocketAddr};

use http::{Extensions, HeaderName};
use ipnet::{IpNet, Ipv4Net};

use super::source::{KeyError, header_name};
use super::value::DEFAULT_IPV6_PREFIX;
use super::{Key, KeySource, Shape, forwarded, range};
use crate::request::protocol::Head;

/// No real chain of proxies is longer.
const MAX_HOPS: usize = 32;

/// Uses the client's IP address as the key.
///
/// By default this is the socket's peer address. Behind a proxy, call
/// [`trusted_proxies`](ClientAddress::trusted_proxies), or all clients share the proxy's key. The server must provide
/// the peer address:
///
/// | Server | What it needs |
/// |---|---|
/// | axum | the `axum` feature, and `into_make_service_with_connect_info::<SocketAddr>()` |
/// | tonic | the `tonic` feature |
/// | hyper | the peer's [`SocketAddr`] in each request's extensions |
///
/// Without a peer address, every request gets a 500 and one error is logged. A proxy on a Unix socket has no address,
/// so trust it with [`trusted_hops`](ClientAddress::trusted_hops).
pub fn address() -> ClientAddress {
    ClientAddress {
        trusted: Vec::new(),
        hops: 0,
        header: HeaderName::from_static("x-forwarded-for"),
        ipv6_prefix: DEFAULT_IPV6_PREFIX,
        problem: None,
    }
}

/// A key source that finds the client's IP address, also behind proxies. Create one with [`address`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientAddress {
    trusted: Vec<IpNet>,
    hops: usize,
    header: HeaderName,
    ipv6_prefix: u8,
    problem: Option<String>,
}

impl ClientAddress {
    /// Trusts the client address that these proxies forward. Each entry is an address, or a range such as `10.0.0.0/8`.
    ///
    /// The [forwarding header](Self::proxy_header) is read from right to left, and the first address that is not a
    /// trusted proxy is the client. If a proxy wrote something other than an address, that proxy counts as the client.
    pub fn trusted_proxies(mut self, proxies: impl IntoIterator<Item: AsRef<str>>) -> Self {
        for proxy in proxies {
            let proxy = proxy.as_ref().trim();
            match range::parse(proxy) {
                Some(range) => self.trusted.push(canonical(range)),
                None => self.problem = Some(format!("trusts {proxy:?}; write an address, or a range like 10.0.0.0/8")),
            }
        }
        self
    }

    /// Trusts the nearest `hops` proxies, whatever their addresses. The socket's peer is the first hop, and the maximum
    /// is 32.
    ///
    /// This also works for a proxy on a Unix socket, which has no address. Use it only if nobody can reach the server
    /// except through those proxies.
    pub fn trusted_hops(mut self, hops: usize) -> Self {
        if hops > MAX_HOPS {
            self.problem = Some(format!("trusts {hops} hops; give the number of your proxies, at most {MAX_HOPS}"));
        }
        self.hops = hops;
        self
    }

    /// Sets the header in which your proxies forward the client's address. The default is `x-forwarded-for`.
    ///
    /// Only this one header is read. `forwarded` is parsed as in RFC 7239. Any other header, such as `x-real-ip`, is
    /// parsed as a list of addresses.
    pub fn proxy_header(mut self, name: impl AsRef<str>) -> Self {
        match header_name(name.as_ref()) {
            Ok(header) => self.header = header,
            Err(problem) => self.problem = Some(problem),
        }
        self
    }

    /// Sets how many leading bits of an IPv6 address identify one client, from 0 to 128. The default is 64.
    pub fn ipv6_prefix(mut self, bits: u8) -> Self {
        if bits > 128 {
            self.problem = Some(format!("groups IPv6 by /{bits}; give a prefix from 0 to 128"));
        }
        self.ipv6_prefix = bits;
        self
    }

    /// Combines the address with `other`, so that each pair of values is a separate key. See [`KeySource::and`].
    pub fn and(self, other: impl Into<KeySource>) -> KeySource {
        KeySource::from(self).and(other)
    }

    /// Returns the address of a request's client, for use in your own code. It is `None` if neither the server nor a
    /// trusted proxy provides one.
    pub fn of<'a>(&self, head: impl Into<Head<'a>>) -> Option<IpAddr> {
        let head = head.into();
        let is_proxy = |address: IpAddr| self.trusted.iter().any(|net| net.contains(&address));
        let trusts = |hop: usize, address: Option<IpAddr>| hop < self.hops || address.is_some_and(is_proxy);
        let mut client = peer(head.extensions()).map(|peer| peer.to_canonical());
        if !trusts(0, client) {
            return client;
        }
        for (hop, address) in (1..=MAX_HOPS).zip(forwarded::nearest_first(head.headers(), &self.header)) {
            let address = address.map(|address| address.to_canonical());
            client = address.or(client);
            if !trusts(hop, address) {
                break;
            }
        }
        client
    }

    pub(crate) fn trusts_peer(&self, head: &Head<'_>) -> bool {
        peer(head.extensions()).is_some_and(|peer| self.trusted.iter().any(|net| net.contains(&peer.to_canonical())))
    }

    pub(crate) fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    /// Returns the key of the client at `address`, using this source's IPv6 prefix.
    #[inline]
    pub fn key(&self, address: IpAddr) -> Key {
        Key::address(address, self.ipv6_prefix)
    }
}

impl From<ClientAddress> for KeySource {
    fn from(mut source: ClientAddress) -> Self {
        let shape = Shape::Address { ipv6_prefix: source.ipv6_prefix };
        match source.problem.take() {
            Some(problem) => Self::mistaken(problem),
            None if source.hops == 0 && source.trusted.is_empty() => {
                Self::new(shape, move |head| Ok(source.key(peer(head.extensions()).ok_or(KeyError::NoPeerAddress)?)))
            }
            None => Self::new(shape, move |head| Ok(source.key(source.of(*head).ok_or(KeyError::NoPeerAddress)?))),
        }
    }
}

/// Addresses are compared in canonical form, so a range of IPv4-mapped ones must be too.
fn canonical(range: IpNet) -> IpNet {
    let IpNet::V6(wide) = range else { return range };
    let narrow = wide.addr().to_ipv4_mapped().zip(wide.prefix_len().checked_sub(96));
    narrow.and_then(|(address, prefix)| Ipv4Net::new(address, prefix).ok()).map_or(range, IpNet::V4)
}

#[inline]
fn peer(extensions: &Extensions) -> Option<IpAddr> {
    #[cfg(feature = "axum")]
    if let Some(info) = extensions.get::<axum::extract::ConnectInfo<SocketAddr>>() {
        return Some(info.ip());
    }
    if let Some(address) = extensions.get::<SocketAddr>() {
        return Some(address.ip());
    }
    #[cfg(feature = "tonic")]
    if let Some(info) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return Some(info.remote_addr()?.ip());
    }
    #[cfg(feature = "axum")]
    if let Some(mock) = extensions.get::<axum::extract::connect_info::MockConnectInfo<SocketAddr>>() {
        return Some(mock.0.ip());
    }
    None
}
