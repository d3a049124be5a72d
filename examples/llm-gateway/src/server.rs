//! Listening, and stopping cleanly.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tower::BoxError;

/// How long requests in progress get to finish after Ctrl-C.
const GRACE: Duration = Duration::from_secs(5);

/// Serves in the background until it is dropped.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Server {
    pub(crate) async fn start(address: SocketAddr, app: Router) -> Result<Self, BoxError> {
        let listener = TcpListener::bind(address)
            .await
            .map_err(|error| format!("cannot listen on {address}: {error}; choose another address with --listen"))?;
        let address = listener.local_addr()?;
        let (stop, stopped) = oneshot::channel();
        let serving = axum::serve(listener.tap_io(|connection| _ = connection.set_nodelay(true)), app)
            .with_graceful_shutdown(async { _ = stopped.await });
        Ok(Self { address, stop, task: tokio::spawn(async { _ = serving.await }) })
    }

    pub(crate) async fn until_ctrl_c(self) -> Result<(), BoxError> {
        // In this order, Ctrl-C is caught by the time that anyone reads the line.
        let announce = async { println!("listening on http://{}", self.address) };
        tokio::join!(biased; tokio::signal::ctrl_c(), announce).0?;
        drop(self.stop);
        if tokio::time::timeout(GRACE, self.task).await.is_err() {
            eprintln!("closing the connections that are still open after {GRACE:?}");
        }
        Ok(())
    }
}
