//! The connection limit's settings.

use std::fmt;

use super::ConnectionLimit;
use crate::admission::{CommonSettings, Enforcement};
use crate::base::config::ConfigError;
use crate::request::key;

/// Builds a [`ConnectionLimit`]. It needs a [`limit`](Self::limit).
#[must_use]
pub struct ConnectionLimitBuilder {
    common: CommonSettings,
    limit: Option<usize>,
    limit_per_address: usize,
    ipv6_prefix: Option<u8>,
}

impl ConnectionLimit {
    /// Returns a builder for a connection limit.
    pub fn builder() -> ConnectionLimitBuilder {
        let common = CommonSettings::new("connection limit");
        ConnectionLimitBuilder { common, limit: None, limit_per_address: usize::MAX, ipv6_prefix: None }
    }
}

impl ConnectionLimitBuilder {
    /// Sets the name that appears in logs and rejections. The default is `connection_limit`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.common.name = name.into();
        self
    }

    /// Sets whether connections over a limit are closed. The default is [`Enforcement::Enforce`], which closes them.
    pub fn enforcement(mut self, enforcement: Enforcement) -> Self {
        self.common.enforcement = enforcement;
        self
    }

    /// Sets the most connections that may be open. A limit of 0 refuses every connection.
    ///
    /// Keep it below the process's limit on open files.
    pub fn limit(mut self, connections: usize) -> Self {
        self.limit = Some(connections);
        self
    }

    /// Sets the most connections that one address may have open. By default only the total is limited.
    ///
    /// The address is the socket's peer, so leave this unset behind a proxy.
    pub fn limit_per_address(mut self, connections: usize) -> Self {
        self.limit_per_address = connections;
        self
    }

    /// Sets how many leading bits of an IPv6 address identify one client, from 0 to 128. The default is 64.
    pub fn ipv6_prefix(mut self, bits: u8) -> Self {
        self.ipv6_prefix = Some(bits);
        self
    }

    /// Builds the limit, or returns an error if a setting is invalid. All its clones and listeners share one count.
    pub fn build(self) -> Result<ConnectionLimit, ConfigError> {
        let subject = self.common.subject();
        let limit = self.limit.ok_or_else(|| subject.error("limit", "is missing; give the most that may be open"))?;
        let grouping = match self.ipv6_prefix {
            None => key::address(),
            Some(bits @ ..=128) => key::address().ipv6_prefix(bits),
            Some(bits) => return Err(subject.error("ipv6_prefix", format_args!("({bits}) is too long; give 0 to 128"))),
        };
        Ok(ConnectionLimit::new(self.common.build_after(None)?, grouping, limit, self.limit_per_address))
    }
}

impl fmt::Debug for ConnectionLimitBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionLimitBuilder").field("name", &self.common.name).finish_non_exhaustive()
    }
}
