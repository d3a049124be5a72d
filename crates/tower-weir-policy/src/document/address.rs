//! The settings of the key "ip".

use std::net::{Ipv4Addr, SocketAddr};

use http::{HeaderName, Request};
use tower_weir::key::{self, ClientAddress, KeySource};

use crate::error::Problem;
use crate::syntax::{Read, Value, header, whole};

/// Each setting, with its words.
#[derive(Clone, Default)]
pub(super) struct Proxies {
    trusted: Vec<String>,
    hops: Option<(usize, String)>,
    header: Option<(HeaderName, String)>,
    ipv6_prefix: Option<(u8, String)>,
}

impl Proxies {
    pub(super) const KEYS: [&str; 4] = ["trusted_proxies", "trusted_hops", "proxy_header", "ipv6_prefix"];

    /// These settings, except for those that `table` gives.
    pub(super) fn overlaid_with(&self, table: Value<'_>) -> Result<Self, Problem> {
        let [trusted, hops, proxy_header, ipv6_prefix] = Self::KEYS.map(|key| table.field(key));
        let hops = hops.optional(|value| {
            usable(value, whole(value)?, ClientAddress::trusted_hops, "the number of your proxies, at most 32")
        })?;
        let ipv6_prefix = ipv6_prefix
            .optional(|value| usable(value, whole(value)?, ClientAddress::ipv6_prefix, "a prefix from 0 to 128"))?;
        Ok(Self {
            trusted: trusted.value.map_or_else(|| Ok(self.trusted.clone()), |list| Ok(list.list(proxy)?.1))?,
            hops: hops.or_else(|| self.hops.clone()),
            header: proxy_header.optional(header)?.or_else(|| self.header.clone()),
            ipv6_prefix: ipv6_prefix.or_else(|| self.ipv6_prefix.clone()),
        })
    }

    /// The header that is read, if any proxy is believed.
    pub(super) fn believed_header(&self) -> Option<String> {
        let believes = !self.trusted.is_empty() || self.hops.as_ref().is_some_and(|(hops, _)| *hops > 0);
        believes.then(|| self.header.as_ref().map_or("x-forwarded-for", |(name, _)| name.as_str()).to_owned())
    }

    pub(super) fn source(&self) -> (ClientAddress, String) {
        let (mut source, mut notes) = (key::address().trusted_proxies(&self.trusted), Vec::new());
        if !self.trusted.is_empty() {
            notes.push(format!("behind {}", self.trusted.join(", ")));
        }
        if let Some((hops, words)) = &self.hops {
            source = source.trusted_hops(*hops);
            notes.push(format!("behind the nearest {words} hops"));
        }
        if let Some((header, words)) = &self.header {
            source = source.proxy_header(header);
            notes.push(format!("forwarded in {words}"));
        }
        if let Some((bits, words)) = &self.ipv6_prefix {
            source = source.ipv6_prefix(*bits);
            notes.push(format!("IPv6 by /{words}"));
        }
        let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join("; ")) };
        (source, format!("client address{notes}"))
    }
}

fn proxy(value: Value<'_>) -> Read<[&str; 1]> {
    const WANTED: &str = "an address, or a range like \"10.0.0.0/8\"";
    let range = value.text(WANTED)?;
    usable(value, ([range], range.to_owned()), ClientAddress::trusted_proxies, WANTED)
}

/// Tries one setting alone, so that a mistake is found on its own line, even while no layer has the key "ip".
fn usable<T: Copy>(
    value: Value<'_>,
    (setting, words): (T, String),
    method: impl FnOnce(ClientAddress, T) -> ClientAddress,
    wanted: &str,
) -> Read<T> {
    let mut request = Request::new(());
    request.extensions_mut().insert(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
    let key = KeySource::from(method(key::address(), setting)).key_of(&request);
    key.map(|_| (setting, words)).ok_or_else(|| value.expected(wanted))
}
