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

/// The client's address: the socket's peer, unless that is a proxy that you trust.
///
/// | Server | What it needs |
/// |---|---|
/// | axum | the `axum` feature, and `into_make_service_with_connect_info::<SocketAddr>()` |
/// | tonic | the `tonic` feature |
/// | hyper | the peer's [`SocketAddr`] in each request's extensions |
///
/// Without a peer address every request gets a 500, and one error is logged. A proxy on a Unix socket has none, so
/// trust it with [`trusted_hops`](ClientAddress::trusted_hops).
pub fn address() -> ClientAddress {
    ClientAddress {
        trusted: Vec::new(),
        hops: 0,
        header: HeaderName::from_static("x-forwarded-for"),
        ipv6_prefix: DEFAULT_IPV6_PREFIX,
        problem: None,
    }
}

/// How to find the client's address. [`address`] makes one.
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
    /// Believes what these proxies forward. Each is an address or a range, as in `10.0.0.0/8`.
    ///
    /// The header is read from the right, and the first address that is not a trusted proxy is the client. If a proxy
    /// wrote something that is no address, that proxy counts as the client.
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

    /// Believes the nearest `hops` proxies whatever their addresses, the socket's peer first. At most 32. They
    /// need not have an address, so this also serves a proxy on a Unix socket.
    ///
    /// Use this only where nobody can reach the server except through them.
    pub fn trusted_hops(mut self, hops: usize) -> Self {
        if hops > MAX_HOPS {
            self.problem = Some(format!("trusts {hops} hops; give the number of your proxies, at most {MAX_HOPS}"));
        }
        self.hops = hops;
        self
    }

    /// The one header that your proxies set. The default is `x-forwarded-for`. `forwarded` is read as RFC 7239 says,
    /// and any other, such as `x-real-ip`, as a list of addresses.
    pub fn proxy_header(mut self, name: impl AsRef<str>) -> Self {
        match header_name(name.as_ref()) {
            Ok(header) => self.header = header,
            Err(problem) => self.problem = Some(problem),
        }
        self
    }

    /// How many leading bits of an IPv6 address make one client. The default is 64.
    pub fn ipv6_prefix(mut self, bits: u8) -> Self {
        if bits > 128 {
            self.problem = Some(format!("groups IPv6 by /{bits}; give a prefix from 0 to 128"));
        }
        self.ipv6_prefix = bits;
        self
    }

    /// One key for each pair of address and `other`. See [`KeySource::and`].
    pub fn and(self, other: impl Into<KeySource>) -> KeySource {
        KeySource::from(self).and(other)
    }

    /// The address of a request's client, for rules of your own. `None` if neither the server nor a trusted
    /// proxy gives one.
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

    /// The key of the client at `address`, grouped by this source's IPv6 prefix.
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
