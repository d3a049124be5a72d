//! One server's connection, replaced when it closes, falls silent or leads to a replica.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, RedisResult, Value, aio::MultiplexedConnection,
};
use tokio::time::Instant;

use super::{Error, ErrorKind, latest::Latest, sentinel::Sentinels};

/// A peer that vanished leaves its socket open for minutes, so this much silence counts as a closed one.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
/// Commands that may wait for the socket. Further callers wait their turn, within their deadline.
const OUTBOX: usize = 1024;

#[derive(Clone)]
pub(super) enum Target {
    Fixed(Arc<ConnectionInfo>),
    Watched(Arc<Sentinels>),
}

pub(super) struct Node {
    target: Target,
    line: Latest<Line>,
}

impl Node {
    pub(super) fn new(target: Target) -> Arc<Self> {
        Arc::new(Self { target, line: Latest::new() })
    }

    pub(super) async fn send(&self, command: &Cmd) -> Result<Value, Error> {
        self.line().await?.send(command).await
    }

    pub(super) async fn line(&self) -> Result<Arc<Line>, Error> {
        let connect = || {
            let target = self.target.clone();
            async move {
                match target {
                    Target::Fixed(server) => Line::open(&server).await,
                    Target::Watched(sentinels) => sentinels.open_primary().await,
                }
            }
        };
        self.line.get(Line::is_good, connect).await
    }
}

/// One socket, which many callers use at once.
pub(super) struct Line {
    connection: MultiplexedConnection,
    /// Dangles once the socket has closed, which lets the first call after a restart succeed.
    reader: Weak<()>,
    given_up: AtomicBool,
    unanswered_since: Mutex<Option<Instant>>,
}

impl Line {
    pub(super) async fn open(server: &ConnectionInfo) -> Result<Self, Error> {
        let token = Arc::new(());
        let reader = Arc::downgrade(&token);
        // The task that reads the socket owns the push sender, and drops it when the socket closes.
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_pipeline_buffer_size(OUTBOX)
            .set_push_sender(move |_| {
                let _owned = &token;
                Ok::<(), ()>(())
            });
        let client = Client::open(server.clone()).map_err(Error::unreachable)?;
        let connection =
            client.get_multiplexed_async_connection_with_config(&config).await.map_err(Error::unreachable)?;
        Ok(Self { connection, reader, given_up: AtomicBool::new(false), unanswered_since: Mutex::new(None) })
    }

    fn is_good(&self) -> bool {
        self.reader.strong_count() > 0
            && !self.given_up.load(Relaxed)
            && self.unanswered_since.lock().is_none_or(|since| since.elapsed() < LONGEST_SILENCE)
    }

    pub(super) async fn send(&self, command: &Cmd) -> Result<Value, Error> {
        self.watch(self.connection.clone().send_packed_command(command)).await
    }

    /// Sends a command for a slot that this Cluster node is still importing.
    pub(super) async fn send_asking(&self, command: &Cmd) -> Result<Value, Error> {
        let mut both = redis::pipe();
        both.cmd("ASKING").add_command(command.clone());
        let mut connection = self.connection.clone();
        self.watch(async { Ok(connection.send_packed_commands(&both, 0, 2).await?.pop().unwrap_or(Value::Nil)) }).await
    }

    async fn watch(&self, exchange: impl Future<Output = RedisResult<Value>>) -> Result<Value, Error> {
        // Noted before the wait, since a caller with a deadline of its own drops this future without a word.
        self.unanswered_since.lock().get_or_insert_with(Instant::now);
        let reply = exchange.await.and_then(Value::extract_error).map_err(|error| Error::of_call(&error));
        *self.unanswered_since.lock() = None;
        reply.inspect_err(|error| {
            if error.kind() == ErrorKind::Disconnected || error.code() == Some("READONLY") {
                self.given_up.store(true, Relaxed);
            }
        })
    }
}

/// Another server, reached with the credentials and TLS settings of `model`.
pub(super) fn relocate(model: &ConnectionInfo, new_host: &str, new_port: u16) -> ConnectionInfo {
    let mut address = model.addr().clone();
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address {
        (*host, *port) = (new_host.to_owned(), new_port);
    }
    model.clone().set_addr(address)
}
