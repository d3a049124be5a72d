use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, ProtocolVersion};

use super::{
    Redis, Route,
    cluster::{Cluster, Place},
    node::{Node, Target},
    sentinel::Sentinels,
};
use crate::ConfigError;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) enum Layout {
    Server(String),
    Cluster(Vec<String>),
    Sentinel { sentinels: Vec<String>, primary: String },
}

/// The settings of a [`Redis`], from [`Redis::server`], [`Redis::cluster`] or [`Redis::sentinel`].
#[derive(Clone)]
#[must_use]
pub struct RedisBuilder {
    layout: Layout,
    #[cfg(feature = "tls")]
    certificates: redis::TlsCertificates,
}

impl RedisBuilder {
    pub(super) fn new(layout: Layout) -> Self {
        Self {
            layout,
            #[cfg(feature = "tls")]
            certificates: redis::TlsCertificates { client_tls: None, root_cert: None },
        }
    }

    /// Trusts the authorities in this PEM text for `rediss://` addresses, in place of the system's.
    #[cfg(feature = "tls")]
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.certificates.root_cert = Some(pem.into());
        self
    }

    /// Shows this certificate chain, with its key, to servers that ask for one. Both are PEM text.
    #[cfg(feature = "tls")]
    pub fn client_certificate(mut self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.certificates.client_tls =
            Some(redis::ClientTlsConfig { client_cert: chain.into(), client_key: key.into() });
        self
    }

    /// Checks the settings. It connects to nothing, and needs no runtime.
    pub fn build(self) -> Result<Redis, ConfigError> {
        #[cfg(feature = "tls")]
        self.check_certificates_are_used()?;
        let (route, address) = match &self.layout {
            Layout::Server(url) => {
                let server = self.read("url", url)?;
                let address = with_database(server.addr(), &server);
                (Route::Node(Node::new(Target::Fixed(server.into()))), address)
            }
            Layout::Cluster(urls) => self.cluster(urls)?,
            Layout::Sentinel { sentinels, primary } => self.sentinel(sentinels, primary)?,
        };
        Ok(Redis { route, address: address.into(), timeout: DEFAULT_TIMEOUT })
    }

    fn cluster(&self, urls: &[String]) -> Result<(Route, String), ConfigError> {
        let servers = self.read_all("urls", urls)?;
        let mut seeds = HashMap::new();
        for server in &servers {
            let database = server.redis_settings().db();
            if database != 0 {
                return Err(wrong(
                    "urls",
                    format_args!("is for a Cluster, which has no database {database}; take it out"),
                ));
            }
            seeds.insert(tcp_place("urls", server)?, Node::new(Target::Fixed(server.clone().into())));
        }
        Ok((Route::Cluster(Cluster::new(servers[0].clone(), seeds)), format!("cluster {}", list(&servers))))
    }

    fn sentinel(&self, urls: &[String], primary: &str) -> Result<(Route, String), ConfigError> {
        let sentinels = self.read_all("sentinels", urls)?;
        let primary = self.read("primary", primary)?;
        let (service, _) = tcp_place("primary", &primary)?;
        let address = format!("{} through {}", with_database(&service, &primary), list(&sentinels));
        Ok((Route::Node(Node::new(Target::Watched(Arc::new(Sentinels { sentinels, service, primary })))), address))
    }

    fn read_all(&self, setting: &'static str, urls: &[String]) -> Result<Vec<ConnectionInfo>, ConfigError> {
        if urls.is_empty() {
            return Err(wrong(setting, "is empty; give at least one URL"));
        }
        urls.iter().map(|url| self.read(setting, url)).collect()
    }

    fn read(&self, setting: &'static str, url: &str) -> Result<ConnectionInfo, ConfigError> {
        let server = url.into_connection_info().map_err(|error| {
            let mend = if url.starts_with("rediss:") && cfg!(not(feature = "tls")) {
                "turn on the `tls` feature of tower-weir-redis"
            } else {
                "write it as redis://host:port, rediss://host:port or unix:///path"
            };
            wrong(
                setting,
                format_args!("has the URL {:?}, which cannot be used ({error}); {mend}", without_credentials(url)),
            )
        })?;
        // Nagle's algorithm would hold a command back until the one before it is acknowledged.
        let tcp = server.tcp_settings().clone().set_nodelay(true);
        // Only under RESP3 does the client tell us that an idle socket has closed.
        let settings = server.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let server = server.set_tcp_settings(tcp).set_redis_settings(settings);
        #[cfg(feature = "tls")]
        if matches!(server.addr(), ConnectionAddr::TcpTls { .. }) {
            return self.secure(server);
        }
        Ok(server)
    }

    /// Whoever gives certificates expects encryption, and must not get plain text instead.
    #[cfg(feature = "tls")]
    fn check_certificates_are_used(&self) -> Result<(), ConfigError> {
        let is_secure = |url: &String| {
            url.as_str().into_connection_info().is_ok_and(|to| matches!(to.addr(), ConnectionAddr::TcpTls { .. }))
        };
        let any_is_secure = match &self.layout {
            Layout::Server(url) => is_secure(url),
            Layout::Cluster(urls) => urls.iter().any(is_secure),
            Layout::Sentinel { sentinels, primary } => sentinels.iter().chain([primary]).any(is_secure),
        };
        match self.certificate_setting().filter(|_| !any_is_secure) {
            Some(setting) => Err(wrong(setting, "is given, and no URL asks for TLS; use rediss://")),
            None => Ok(()),
        }
    }

    /// The first that was given.
    #[cfg(feature = "tls")]
    fn certificate_setting(&self) -> Option<&'static str> {
        let root = self.certificates.root_cert.as_ref().map(|_| "root_certificates");
        root.or(self.certificates.client_tls.as_ref().map(|_| "client_certificate"))
    }

    #[cfg(feature = "tls")]
    fn secure(&self, server: ConnectionInfo) -> Result<ConnectionInfo, ConfigError> {
        // rustls panics if two providers are compiled in and none is installed. One that is installed stays.
        #[allow(deprecated, reason = "ring builds in seconds; for post-quantum key exchange, install another first")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        match redis::Client::build_with_tls(server.clone(), self.certificates.clone()) {
            Ok(client) => Ok(client.get_connection_info().clone()),
            Err(error) => {
                let roots_alone = redis::TlsCertificates { client_tls: None, ..self.certificates.clone() };
                let roots_are_good = redis::Client::build_with_tls(server, roots_alone).is_ok();
                let setting = if roots_are_good { "client_certificate" } else { "root_certificates" };
                Err(wrong(setting, format_args!("cannot be read ({error}); give PEM text")))
            }
        }
    }
}

impl fmt::Debug for RedisBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisBuilder").finish_non_exhaustive()
    }
}

fn wrong(setting: &'static str, problem: impl fmt::Display) -> ConfigError {
    ConfigError::new("Redis", setting, problem)
}

fn tcp_place(setting: &'static str, server: &ConnectionInfo) -> Result<Place, ConfigError> {
    match server.addr() {
        ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => Ok((host.clone(), *port)),
        other => Err(wrong(setting, format_args!("cannot be the socket {other}; use redis:// or rediss://"))),
    }
}

fn with_database(place: impl fmt::Display, server: &ConnectionInfo) -> String {
    match server.redis_settings().db() {
        0 => place.to_string(),
        database => format!("{place}/{database}"),
    }
}

fn list(servers: &[ConnectionInfo]) -> String {
    servers.iter().map(|server| server.addr().to_string()).collect::<Vec<_>>().join(",")
}

/// A password stands before an `@` or in the query, and in a broken URL it may hold either mark itself.
fn without_credentials(url: &str) -> String {
    let start = url.rfind('@').map_or(0, |at| at + 1);
    let end = url.find('?').unwrap_or(url.len());
    format!("{}{}", if start > 0 { "…@" } else { "" }, url.get(start..end).unwrap_or_default())
}
