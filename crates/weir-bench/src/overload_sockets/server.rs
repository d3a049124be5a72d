//! An axum server on loopback, the stacks that protect it, and a handler that only computes.

use std::future::IntoFuture;
use std::hint::black_box;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use axum::Router;
use axum::error_handling::HandleErrorLayer;
use http::StatusCode;
use tokio::net::TcpSocket;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tower::{BoxError, ServiceBuilder};
use tower_weir::Adaptive;

use crate::Outcome;
use crate::overload::{Stack, queued_limit, shed_for};
use crate::rounds::interleave;

/// Holds every connection that the load can open at once.
const BACKLOG: u32 = 1024;

/// A fixed amount of arithmetic, which takes longer when the processor is shared.
#[derive(Clone, Copy)]
pub(super) struct Work {
    steps: u64,
}

impl Work {
    pub(super) fn lasting(time: Duration) -> Self {
        let sample = Self { steps: 1_000_000 };
        let mut timed = || {
            let start = Instant::now();
            sample.run();
            start.elapsed().as_secs_f64()
        };
        let [seconds] = interleave(15, [&mut timed]);
        Self { steps: (sample.steps as f64 * time.as_secs_f64() / seconds) as u64 }
    }

    pub(super) fn app(self) -> Router {
        Router::new().fallback(move || self.handle())
    }

    fn run(self) {
        let mut random = fastrand::Rng::with_seed(black_box(1));
        black_box((0..self.steps).fold(0, |sum, _| sum ^ random.u64(..)));
    }

    async fn handle(self) -> StatusCode {
        let (done, outcome) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            // Work is never begun for a caller who has hung up, which is the best case for having no protection.
            if !done.is_closed() {
                self.run();
                _ = done.send(StatusCode::OK);
            }
        });
        outcome.await.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

/// Serves on loopback until it is dropped.
pub(super) struct Server {
    port: u16,
    _runtime: Runtime,
}

impl Server {
    pub(super) fn start(blocking_threads: usize, app: Router) -> Outcome<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().max_blocking_threads(blocking_threads).enable_all().build()?;
        let _context = runtime.enter();
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(BACKLOG)?;
        let port = listener.local_addr()?.port();
        runtime.spawn(axum::serve(listener, app).into_future());
        Ok(Self { port, _runtime: runtime })
    }

    pub(super) fn port(&self) -> u16 {
        self.port
    }
}

pub(super) fn protect(app: Router, stack: Stack, workers: usize, service_time: Duration) -> Outcome<Router> {
    let limit = match stack {
        Stack::Fixed => queued_limit(service_time).limit(workers).build()?,
        Stack::Adaptive => queued_limit(service_time).adaptive(Adaptive::default()).build()?,
        Stack::Unprotected => return Ok(app),
        Stack::TowerShed => {
            let refuse = HandleErrorLayer::new(async |_: BoxError| StatusCode::SERVICE_UNAVAILABLE);
            // Wrapped once, since `Router::layer` would make a limit for each route.
            let limited = ServiceBuilder::new().layer(refuse).load_shed().concurrency_limit(workers).service(app);
            return Ok(Router::new().fallback_service(limited));
        }
        Stack::Aimd | Stack::Bulkhead => return Err(format!("{} runs only in virtual time", stack.name()).into()),
    };
    Ok(app.layer((shed_for(&limit)?, limit)))
}
