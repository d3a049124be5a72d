//! Accepts connections, and hands on those that fit.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use tokio::net::TcpListener;
use tokio::time::{Sleep, sleep};

use super::{Connection, ConnectionLimit};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A TCP listener that enforces a [`ConnectionLimit`]. It is also a [`Stream`], for tonic's `serve_with_incoming`.
///
/// The listener never returns an error and never ends. If accepting fails, such as when the process has run out of file
/// descriptors, it logs one error and keeps trying. The pause between tries starts at 5 ms and doubles up to 1 s.
///
/// It sets `TCP_NODELAY` on each connection, because tonic does not do that when you supply the listener.
#[derive(Debug)]
pub struct LimitedListener {
    listener: TcpListener,
    limit: ConnectionLimit,
    /// Zero while accepting works.
    last_pause: Duration,
    pause: Option<Pin<Box<Sleep>>>,
}

impl ConnectionLimit {
    /// Wraps `listener` so that it enforces this limit.
    pub fn listener(&self, listener: TcpListener) -> LimitedListener {
        LimitedListener { listener, limit: self.clone(), last_pause: Duration::ZERO, pause: None }
    }
}

impl LimitedListener {
    /// Waits for the next connection that is within the limits, and returns it with its peer's address. This method is
    /// cancel safe.
    pub async fn accept(&mut self) -> (Connection, SocketAddr) {
        let connection = poll_fn(|cx| self.poll_accept(cx)).await;
        let peer = connection.peer_addr();
        (connection, peer)
    }

    /// Returns the address that the listener is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Converts the listener for `axum::serve`. The result works with
    /// `into_make_service_with_connect_info::<SocketAddr>()`.
    #[cfg(feature = "axum")]
    pub fn into_axum(self) -> axum::serve::TapIo<Self, fn(&mut Connection)> {
        // axum gives a `SocketAddr` for its own listener types only, and `TapIo` is the one that wraps another.
        axum::serve::ListenerExt::tap_io(self, |_| ())
    }

    /// A flood of refused connections cannot hog the thread: tokio's `poll_accept` yields when the task's turn is up.
    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<Connection> {
        loop {
            if let Some(pause) = &mut self.pause {
                ready!(pause.as_mut().poll(cx));
                self.pause = None;
            }
            match ready!(self.listener.poll_accept(cx)) {
                Ok((stream, peer)) => {
                    if !std::mem::take(&mut self.last_pause).is_zero() {
                        tracing::info!(target: "tower_weir::connections", limit = self.limit.name(), "accepting connections again");
                    }
                    if let Ok(permit) = self.limit.admit(peer.ip()) {
                        // It fails only on a dead socket, which the first read reports.
                        _ = stream.set_nodelay(true);
                        return Poll::Ready(Connection { stream, peer, _permit: permit });
                    }
                }
                Err(error) => self.note(&error),
            }
        }
    }

    fn note(&mut self, error: &io::Error) {
        self.limit.count_accept_error();
        // These concern one peer that left early. Pausing for them would let any client slow the listener.
        if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) {
            return;
        }
        if self.last_pause.is_zero() {
            tracing::error!(target: "tower_weir::connections", limit = self.limit.name(), %error, "cannot accept connections; will keep trying");
        }
        self.last_pause = (self.last_pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.pause = Some(Box::pin(sleep(self.last_pause)));
    }
}

impl Stream for LimitedListener {
    type Item = Result<Connection, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_accept(cx).map(|connection| Some(Ok(connection)))
    }
}

#[cfg(feature = "axum")]
impl axum::serve::Listener for LimitedListener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        Self::accept(self).await
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Self::local_addr(self)
    }
}
