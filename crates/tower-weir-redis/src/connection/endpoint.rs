//! Where a server is, and which names its certificate may bear.

use std::net::SocketAddr;

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, RedisFuture, RedisResult,
    aio::MultiplexedConnection, io::AsyncDNSResolver,
};

use super::Error;

/// A host and a port.
pub(super) type HostAndPort = (String, u16);

#[derive(Clone)]
pub(super) struct Endpoint {
    pub(super) info: ConnectionInfo,
    /// From `tls_server_name`.
    given_name: Option<String>,
    /// The hostname that a Cluster node announces beside its address.
    pub(super) announced_name: Option<String>,
    /// The host of the URL that led here.
    inherited_name: Option<String>,
}

impl Endpoint {
    pub(super) fn new(info: ConnectionInfo, given_name: Option<String>) -> Self {
        Self { info, given_name, announced_name: None, inherited_name: None }
    }

    /// Another server, reached with the same credentials and TLS settings.
    pub(super) fn relocate(&self, (host, port): &HostAndPort, announced_name: Option<String>) -> Self {
        Self {
            info: self.info_at(host, *port),
            given_name: self.given_name.clone(),
            announced_name,
            inherited_name: self.place().map(|(host, _)| host),
        }
    }

    /// `None` for a Unix socket.
    pub(super) fn place(&self) -> Option<HostAndPort> {
        match self.info.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => Some((host.clone(), *port)),
            _ => None,
        }
    }

    fn info_at(&self, new_host: &str, new_port: u16) -> ConnectionInfo {
        let mut address = self.info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address {
            (*host, *port) = (new_host.to_owned(), new_port);
        }
        self.info.clone().set_addr(address)
    }

    pub(super) async fn connect(&self, config: AsyncConnectionConfig) -> Result<MultiplexedConnection, Error> {
        let ConnectionAddr::TcpTls { host, port, .. } = self.info.addr() else {
            return connect(self.info.clone(), &config).await.map_err(Error::unreachable);
        };
        // The client checks the name that it dials, so each name is dialled in turn and resolved to the one host.
        let config = config.set_dns_resolver(ResolveAs(host.clone()));
        let names = [self.given_name.as_ref(), Some(host), self.announced_name.as_ref(), self.inherited_name.as_ref()];
        let mut refusal = None;
        for (index, name) in names.iter().enumerate() {
            let Some(name) = name.filter(|_| !names[..index].contains(name)) else { continue };
            match connect(self.info_at(name, *port), &config).await {
                Err(error) if error.to_string().contains("invalid peer certificate") => refusal.get_or_insert(error),
                outcome => return outcome.map_err(Error::unreachable),
            };
        }
        let refusal = refusal.map(|error| error.to_string()).unwrap_or_default();
        Err(Error::unreachable(format_args!("{refusal}; see root_certificates and tls_server_name")))
    }
}

async fn connect(server: ConnectionInfo, config: &AsyncConnectionConfig) -> RedisResult<MultiplexedConnection> {
    Client::open(server)?.get_multiplexed_async_connection_with_config(config).await
}

/// Gives this host's addresses for any name.
struct ResolveAs(String);

impl AsyncDNSResolver for ResolveAs {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _name: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move {
            let addresses = tokio::net::lookup_host((self.0.clone(), port)).await?;
            Ok(Box::new(addresses) as Box<dyn Iterator<Item = SocketAddr> + Send>)
        })
    }
}
