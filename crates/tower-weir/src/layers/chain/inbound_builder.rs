//! The settings of a server's end of a chain.

use std::marker::PhantomData;
use std::time::Duration;

use super::inbound::{InboundLayer, State};
use crate::admission::{CommonSettings, common_settings};
use crate::base::config::ConfigError;
use crate::request::key::{self, ClientAddress};
use crate::request::protocol::{Head, HeadFn, HttpServer, Protocol};

/// Builds an [`InboundLayer`]. By default it trusts no caller, which is right for a service that faces the internet.
#[must_use]
pub struct InboundBuilder<P: Protocol = HttpServer> {
    common: CommonSettings,
    trust: Vec<HeadFn<HttpServer, bool>>,
    peers: Option<ClientAddress>,
    time_limit: Option<Duration>,
    protocol: PhantomData<fn() -> P>,
}

common_settings!(InboundBuilder, InboundLayer);

impl InboundBuilder {
    fn new() -> Self {
        let common = CommonSettings::new("inbound");
        Self { common, trust: Vec::new(), peers: None, time_limit: None, protocol: PhantomData }
    }

    /// Trusts callers that connect from these addresses or ranges, such as `10.0.0.0/8`.
    ///
    /// The server must [provide the peer's address](crate::key::address), or no caller matches. Do not list a proxy
    /// that forwards headers from untrusted clients.
    pub fn trust_peers(mut self, peers: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.peers = Some(self.peers.unwrap_or_else(key::address).trusted_proxies(peers));
        self
    }

    /// Trusts a request if `is_trusted` returns true, such as when it has one of your client certificates.
    pub fn trust_if(mut self, is_trusted: impl Fn(&Head<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.trust.push(Box::new(is_trusted));
        self
    }

    /// Trusts every caller. Use this only if no untrusted client can reach the server.
    pub fn trust_all(self) -> Self {
        self.trust_if(|_| true)
    }

    /// Gives each request a [`Deadline`](crate::Deadline) this long after it arrives, unless it has an earlier one. By
    /// default there is no time limit.
    ///
    /// Queues and outbound calls obey the deadline. It does not stop a handler that is already running.
    pub fn time_limit(mut self, time: Duration) -> Self {
        self.time_limit = Some(time);
        self
    }

    /// Builds the layer, or returns an error if a setting is invalid. All clones of the layer share its counters.
    pub fn build(self) -> Result<InboundLayer, ConfigError> {
        self.make(None)
    }

    /// Like [`build`](Self::build), but the new layer takes over the counters of `previous`.
    pub fn rebuild(self, previous: &InboundLayer) -> Result<InboundLayer, ConfigError> {
        self.make(Some(previous))
    }

    fn make(self, previous: Option<&InboundLayer>) -> Result<InboundLayer, ConfigError> {
        let Self { common, mut trust, peers, time_limit, protocol } = self;
        common.subject().not_zero("time_limit", time_limit)?;
        if let Some(peers) = peers {
            peers.problem().map_or(Ok(()), |problem| Err(common.subject().error("trust_peers", problem)))?;
            trust.push(Box::new(move |head| peers.trusts_peer(head)));
        }
        let common = common.build_after(previous.map(|previous| &previous.state.common))?;
        Ok(InboundLayer::new(State { common, trust, time_limit: time_limit.map(Into::into), protocol }))
    }
}
