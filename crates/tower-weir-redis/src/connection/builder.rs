use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

#[cfg(feature = "tls")]
use redis::{ConnectionAddr, ConnectionInfo};
use redis::{IntoConnectionInfo, ProtocolVersion};

use super::{
    Redis, Shared,
    cluster::Cluster,
    endpoint::{Endpoint, HostAndPort},
    node::{CallOptions, Node, Target},
    route::Route,
    sentinel::Sentinels,
};
use crate::ConfigError;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
enum Layout {
    Server(String),
    Cluster(Vec<String>),
    Sentinel { sentinels: Vec<String>, primary: String },
}

/// Builds a [`Redis`] connection. Start with [`Redis::server`], [`Redis::cluster`] or [`Redis::sentinel`].
#[derive(Clone)]
#[must_use]
pub struct RedisBuilder {
    layout: Layout,
    tls_server_name: Option<String>,
    #[cfg(feature = "tls")]
    certificates: redis::TlsCertificates,
}

impl Redis {
    /// Creates a connection to one server with the default settings. This is short for `Redis::server(url).build()`.
    pub fn open(url: impl Into<String>) -> Result<Self, ConfigError> {
        Self::server(url).build()
    }

    /// Returns a builder for a connection to one server.
    ///
    /// The URL has one of these forms:
    ///
    /// - `redis://[[user]:password@]host[:port][/db]`
    /// - the same with `rediss://`, for TLS
    /// - `unix:///path[?db=0&user=name&pass=password]`
    ///
    /// If the server enforces hash slots or redirects to other nodes, as some managed services do, it is treated as a
    /// Cluster.
    pub fn server(url: impl Into<String>) -> RedisBuilder {
        RedisBuilder::new(Layout::Server(url.into()))
    }

    /// Returns a builder for a connection to a Cluster, which is discovered through any of `urls`.
    ///
    /// Nodes that are not in the list are reached with the first URL's password and scheme.
    pub fn cluster(urls: impl IntoIterator<Item = impl Into<String>>) -> RedisBuilder {
        RedisBuilder::new(Layout::Cluster(urls.into_iter().map(Into::into).collect()))
    }

    /// Returns a builder for a connection to whichever server the `sentinels` report as the primary.
    ///
    /// `primary` is that server's URL, with the Sentinel service name in place of the host, such as
    /// `redis://:password@mymaster/0`.
    pub fn sentinel(
        sentinels: impl IntoIterator<Item = impl Into<String>>,
        primary: impl Into<String>,
    ) -> RedisBuilder {
        let sentinels = sentinels.into_iter().map(Into::into).collect();
        RedisBuilder::new(Layout::Sentinel { sentinels, primary: primary.into() })
    }
}

impl RedisBuilder {
    fn new(layout: Layout) -> Self {
        Self {
            layout,
            tls_server_name: None,
            #[cfg(feature = "tls")]
            certificates: redis::TlsCertificates { client_tls: None, root_cert: None },
        }
    }

    /// Trusts the certificate authorities in this PEM text for `rediss://` addresses, instead of the system's.
    #[cfg(feature = "tls")]
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.certificates.root_cert = Some(pem.into());
        self
    }

    /// Sets the certificate chain and private key to present to servers that ask for a client certificate. Both are PEM
    /// text.
    #[cfg(feature = "tls")]
    pub fn client_certificate(mut self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.certificates.client_tls =
            Some(redis::ClientTlsConfig { client_cert: chain.into(), client_key: key.into() });
        self
    }

    /// Also accepts a certificate for this host name from any server, whatever address the server is reached at.
    ///
    /// Use this when your certificates name a host, but the Cluster or the sentinels announce the servers by IP
    /// address.
    #[cfg(feature = "tls")]
    pub fn tls_server_name(mut self, name: impl Into<String>) -> Self {
        self.tls_server_name = Some(name.into());
        self
    }

    /// Builds the connection, or returns an error if a setting is invalid. It does no I/O, and needs no runtime.
    ///
    /// Giving a TLS setting when no URL uses `rediss://` is an error.
    pub fn build(self) -> Result<Redis, ConfigError> {
        #[cfg(feature = "tls")]
        self.check_certificates_are_used().and_then(|()| self.check_server_name())?;
        let (route, address) = match &self.layout {
            Layout::Server(url) => self.server(url)?,
            Layout::Cluster(urls) => self.cluster(urls)?,
            Layout::Sentinel { sentinels, primary } => self.sentinel(sentinels, primary)?,
        };
        let enforces_slots = AtomicBool::new(matches!(route, Route::Cluster(_)));
        let shared = Arc::new(Shared { route, address: address.into(), enforces_slots });
        Ok(Redis { shared, timeout: DEFAULT_TIMEOUT, options: CallOptions { is_patient: true, replicas: 0 } })
    }

    fn server(&self, url: &str) -> Result<(Route, String), ConfigError> {
        let server = self.read("url", url)?;
        let address = with_database(server.info.addr(), &server);
        let node = Node::new(Target::Fixed(server.clone().into()));
        let Some(place) = server.place() else { return Ok((Route::Node(node), address)) };
        let cluster = Cluster::new(server, [(place, node.clone())].into());
        Ok((Route::Either { node, cluster, has_redirected: AtomicBool::new(false) }, address))
    }

    fn cluster(&self, urls: &[String]) -> Result<(Route, String), ConfigError> {
        let servers = self.read_all("urls", urls)?;
        let mut seeds = HashMap::new();
        for server in &servers {
            let database = server.info.redis_settings().db();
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
        Ok((Route::Node(Node::new(Target::Watched(Sentinels::new(sentinels, service, primary)))), address))
    }

    fn read_all(&self, setting: &'static str, urls: &[String]) -> Result<Vec<Endpoint>, ConfigError> {
        if urls.is_empty() {
            return Err(wrong(setting, "is empty; give at least one URL"));
        }
        urls.iter().map(|url| self.read(setting, url)).collect()
    }

    fn read(&self, setting: &'static str, url: &str) -> Result<Endpoint, ConfigError> {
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
        let server = if is_tls(&server) { self.secure(server)? } else { server };
        Ok(Endpoint::new(server, self.tls_server_name.clone()))
    }

    #[cfg(feature = "tls")]
    fn check_server_name(&self) -> Result<(), ConfigError> {
        match self.tls_server_name.as_deref().filter(|&name| rustls::pki_types::ServerName::try_from(name).is_err()) {
            Some(name) => Err(wrong("tls_server_name", format_args!("is {name:?}; give a host's name, with no port"))),
            None => Ok(()),
        }
    }

    /// Whoever gives certificates expects encryption, and must not get plain text instead.
    #[cfg(feature = "tls")]
    fn check_certificates_are_used(&self) -> Result<(), ConfigError> {
        let is_secure = |url: &String| url.as_str().into_connection_info().is_ok_and(|server| is_tls(&server));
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
            .or(self.tls_server_name.as_ref().map(|_| "tls_server_name"))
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

#[cfg(feature = "tls")]
fn is_tls(server: &ConnectionInfo) -> bool {
    matches!(server.addr(), ConnectionAddr::TcpTls { .. })
}

fn tcp_place(setting: &'static str, server: &Endpoint) -> Result<HostAndPort, ConfigError> {
    let socket = server.info.addr();
    server
        .place()
        .ok_or_else(|| wrong(setting, format_args!("cannot be the socket {socket}; use redis:// or rediss://")))
}

fn with_database(place: impl fmt::Display, server: &Endpoint) -> String {
    match server.info.redis_settings().db() {
        0 => place.to_string(),
        database => format!("{place}/{database}"),
    }
}

fn list(servers: &[Endpoint]) -> String {
    servers.iter().map(|server| server.info.addr().to_string()).collect::<Vec<_>>().join(",")
}

/// A password stands before an `@` or in the query, and in a broken URL it may hold either mark itself.
fn without_credentials(url: &str) -> String {
    let start = url.rfind('@').map_or(0, |at| at + 1);
    let end = url.find('?').unwrap_or(url.len());
    format!("{}{}", if start > 0 { "…@" } else { "" }, url.get(start..end).unwrap_or_default())
}
