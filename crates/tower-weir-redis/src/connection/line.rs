//! One socket, which many callers use at once.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use redis::{AsyncConnectionConfig, Cmd, RedisResult, Value, aio::MultiplexedConnection};
use tokio::{sync::Notify, task::JoinSet, time::Instant};

use super::{Error, ErrorKind, endpoint::Endpoint, latest::Latest};

/// A peer that vanished leaves its socket open for minutes, so this much silence counts as a closed one.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
/// Commands that may wait for the socket. Further callers wait their turn, within their deadline.
const OUTBOX: usize = 1024;

pub(super) struct Line {
    connection: MultiplexedConnection,
    /// Dangles once the socket has closed, which lets the first call after a restart succeed.
    reader: Weak<()>,
    unanswered_since: Mutex<Option<Instant>>,
    /// Hears of each message that the server pushes, and of the socket's end.
    pub(super) pushes: Arc<Notify>,
    pub(super) status: Arc<Status>,
    pub(super) waits: Waits,
    /// The tasks that follow the sentinels for this line, and end with it.
    pub(super) watchers: JoinSet<()>,
}

/// The `WAIT`s on one line, which its callers share.
pub(super) struct Waits {
    pub(super) begun: AtomicU64,
    pub(super) latest: Latest<Acknowledged>,
}

pub(super) struct Acknowledged {
    /// How many `WAIT`s had begun before this one.
    pub(super) number: u64,
    pub(super) replicas: u32,
}

/// Whether a line still leads to the primary.
#[derive(Default)]
pub(super) struct Status {
    given_up: AtomicBool,
    held_until: Mutex<Option<Instant>>,
}

impl Status {
    /// The next call opens a new line.
    pub(super) fn give_up(&self) {
        self.given_up.store(true, Relaxed);
    }

    pub(super) fn is_given_up(&self) -> bool {
        self.given_up.load(Relaxed)
    }

    pub(super) fn hold_until(&self, end: Option<Instant>) {
        *self.held_until.lock() = end;
    }

    /// Whether a replica is being promoted, so that a write made now would be left behind.
    pub(super) fn is_held(&self) -> bool {
        self.held_until.lock().is_some_and(|end| Instant::now() < end)
    }
}

impl Line {
    pub(super) async fn open(server: &Endpoint) -> Result<Self, Error> {
        let (token, pushes) = (Arc::new(()), Arc::new(Notify::new()));
        let (reader, listener) = (Arc::downgrade(&token), pushes.clone());
        // The task that reads the socket owns the push sender, and drops it when the socket closes.
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_pipeline_buffer_size(OUTBOX)
            .set_push_sender(move |_| {
                let _owned = &token;
                listener.notify_one();
                Ok::<(), ()>(())
            });
        Ok(Self {
            connection: server.connect(config).await?,
            reader,
            unanswered_since: Mutex::new(None),
            pushes,
            status: Arc::default(),
            waits: Waits { begun: AtomicU64::new(0), latest: Latest::new() },
            watchers: JoinSet::new(),
        })
    }

    pub(super) fn is_good(&self) -> bool {
        self.reader.strong_count() > 0
            && !self.status.is_given_up()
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
            if error.kind() == ErrorKind::Disconnected || error.suggests_failover() {
                self.status.give_up();
            }
        })
    }
}
