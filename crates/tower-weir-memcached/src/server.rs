//! One server's connections, and the two commands that we send.

use async_memcached::{Client, Error, MetaProtocol, Status};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tower_weir::store::StoreError;

const MAX_CONNECTIONS: usize = 16;

pub(crate) struct Server {
    pub(crate) url: String,
    idle: Mutex<Vec<Client>>,
    places: Semaphore,
}

/// An item as it was read, with the connection on which its token is good. One that is dropped without
/// [`release`](Self::release) or [`swap`](Self::swap) closes the connection.
pub(crate) struct Reading<'a> {
    server: &'a Server,
    client: Client,
    name: &'a str,
    /// The value and its token, unless the item is missing.
    found: Option<(Vec<u8>, u64)>,
    _place: SemaphorePermit<'a>,
}

impl Server {
    pub(crate) fn new(url: String) -> Self {
        Self { url, idle: Mutex::default(), places: Semaphore::new(MAX_CONNECTIONS) }
    }

    pub(crate) async fn read<'a>(&'a self, name: &'a str) -> Result<Reading<'a>, StoreError> {
        let place = self.places.acquire().await?;
        loop {
            let idle = self.idle.lock().pop();
            let (was_idle, mut client) = match idle {
                Some(client) => (true, client),
                None => (false, Client::new(&self.url).await?),
            };
            let found = match client.meta_get(name, false, None, Some(&["v", "c"])).await {
                Ok(None) => None,
                Ok(Some(item)) => {
                    let token = item.cas.filter(|&token| token != 0);
                    Some((item.data.unwrap_or_default(), token.ok_or("compare-and-swap is off; start it without -C")?))
                }
                // The server may have restarted since, and a read is safe to repeat.
                Err(_) if was_idle => continue,
                Err(error) => return Err(error.into()),
            };
            return Ok(Reading { server: self, client, name, found, _place: place });
        }
    }
}

impl Reading<'_> {
    pub(crate) fn value(&self) -> Option<&[u8]> {
        self.found.as_ref().map(|(value, _)| value.as_slice())
    }

    /// Writes the item, unless it has changed since it was read. Tells whether it did.
    pub(crate) async fn swap(mut self, value: &[u8], expiry: u64) -> Result<bool, StoreError> {
        let condition = self.found.as_ref().map_or_else(|| "ME".into(), |(_, token)| format!("C{token}"));
        let flags = [condition.as_str(), &format!("T{expiry}")];
        let is_stored = match self.client.meta_set(self.name, value, false, None, Some(&flags)).await {
            Ok(reply) => reply.and_then(|reply| reply.status).is_none_or(|status| status == Status::Stored),
            Err(Error::Protocol(Status::Exists | Status::NotStored | Status::NotFound)) => false,
            Err(error) => return Err(error.into()),
        };
        self.release();
        Ok(is_stored)
    }

    pub(crate) fn release(self) {
        self.server.idle.lock().push(self.client);
    }
}
