//! One server's sockets, each replaced when it closes, falls silent or no longer leads to the primary.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use redis::{Cmd, Value};
use tokio::time::Instant;

use super::{Error, endpoint::Endpoint, latest::Latest, line::Line, sentinel::Sentinels};

const HOLD_CHECK: Duration = Duration::from_millis(10);
/// A primary without its replicas refuses every write, and each refusal ends a socket. This keeps that from using up
/// the machine's ports.
const BETWEEN_SOCKETS: Duration = Duration::from_millis(25);

#[derive(Clone)]
pub(super) enum Target {
    Fixed(Arc<Endpoint>),
    Watched(Arc<Sentinels>),
}

/// What a call waits for, within its deadline.
#[derive(Clone, Copy, Default)]
pub(super) struct CallOptions {
    /// The end of a promotion, a slot's migration or a server's loading.
    pub(super) is_patient: bool,
    /// This many replicas to have what a script wrote.
    pub(super) replicas: u32,
}

/// An answer, and the socket on which to wait for its replication.
pub(super) type Reply = (Value, Arc<Line>);

pub(super) struct Node {
    target: Target,
    shared: Latest<Line>,
    /// For calls that wait for replicas, which would hold up the others.
    replicated: Latest<Line>,
    last_opened: Arc<Mutex<Option<Instant>>>,
}

impl Node {
    pub(super) fn new(target: Target) -> Arc<Self> {
        Arc::new(Self { target, shared: Latest::new(), replicated: Latest::new(), last_opened: Arc::default() })
    }

    pub(super) fn announced_name(&self) -> Option<&str> {
        match &self.target {
            Target::Fixed(server) => server.announced_name.as_deref(),
            Target::Watched(_) => None,
        }
    }

    pub(super) async fn send(&self, command: &Cmd, options: CallOptions) -> Result<Reply, Error> {
        let line = self.line(options).await?;
        Ok((line.send(command).await?, line))
    }

    pub(super) async fn line(&self, options: CallOptions) -> Result<Arc<Line>, Error> {
        let connect = || {
            let (target, last_opened) = (self.target.clone(), self.last_opened.clone());
            async move {
                let due = last_opened.lock().map(|opened| opened + BETWEEN_SOCKETS);
                if let Some(due) = due.filter(|due| *due > Instant::now()) {
                    tokio::time::sleep_until(due).await;
                }
                let line = match target {
                    Target::Fixed(server) => Line::open(&server).await,
                    Target::Watched(sentinels) => sentinels.open_primary().await,
                };
                line.inspect(|_| *last_opened.lock() = Some(Instant::now()))
            }
        };
        let latest = if options.replicas > 0 { &self.replicated } else { &self.shared };
        loop {
            let line = latest.get(Line::is_good, connect).await?;
            if !(options.is_patient && line.status.is_held()) {
                return Ok(line);
            }
            tokio::time::sleep(HOLD_CHECK).await;
        }
    }
}
