//! A shop's layers under a trickle of traffic, and their console on loopback.

use axum::Router;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tower::Layer;
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, LeakyQueueLayer, PriorityShedLayer, Quota,
    RateLimitLayer, key,
};
use tower_weir_console::ConsoleBuilder;
use weir_tests::servers::Port;
use weir_tests::{Backend, MILLISECOND, SECOND, get, send};

/// Each would run a script or add an element, if it were taken for markup.
pub(crate) const KEY: &str = "<script>window.ran = true</script><img src=x>";
pub(crate) const NAME: &str = "<img src=x onerror=window.ran=true>";

pub(crate) struct Shop {
    pub(crate) reviews: DegradeLayer,
    pub(crate) buyers: RateLimitLayer,
    pub(crate) queue: LeakyQueueLayer,
    pub(crate) workers: ConcurrencyLimitLayer,
    /// Its own, so that ending it closes every connection, as the end of a process would.
    runtime: Option<Runtime>,
}

impl Shop {
    /// The console is at `/ops/weir`.
    pub(crate) fn open(port: &Port, console: ConsoleBuilder) -> Self {
        let reviews = DegradeLayer::builder().name("reviews").fallback(|_, _| http::Response::new("[]".into()));
        let buyers = RateLimitLayer::builder().name("buyer").key(key::header("x-user"));
        let (reviews, buyers) =
            (reviews.build().unwrap(), buyers.quota(Quota::exact(2, 3600 * SECOND)).build().unwrap());
        let queue = LeakyQueueLayer::builder().rate(500, SECOND).build().unwrap();
        let workers = ConcurrencyLimitLayer::builder().limit(8).build().unwrap();
        let console = (console.title(NAME).most_refused_keys(5))
            .layer("read", &reviews)
            .layer("buy", &buyers)
            .layer(NAME, PriorityShedLayer::builder().name(NAME).pressure(workers.pressure()).build().unwrap())
            .layer(NAME, CircuitBreakerLayer::builder().build().unwrap())
            .layer(NAME, &queue)
            .layer(NAME, &workers);
        let app = Router::new().nest_service("/ops/weir", console.build().unwrap().router());

        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = bind(port);
        runtime.spawn(async { axum::serve(TcpListener::from_std(listener).unwrap(), app).await });
        let (read, buy) = (reviews.layer(Backend::default()), buyers.layer(Backend::default()));
        runtime.spawn(async move {
            loop {
                _ = (send(&read, get(&[])).await, send(&buy, get(&[("x-user", KEY)])).await);
                tokio::time::sleep(20 * MILLISECOND).await;
            }
        });
        Self { reviews, buyers, queue, workers, runtime: Some(runtime) }
    }
}

fn bind(port: &Port) -> std::net::TcpListener {
    let listener = std::net::TcpListener::bind(("127.0.0.1", port.number())).unwrap();
    listener.set_nonblocking(true).unwrap();
    listener
}

impl Drop for Shop {
    fn drop(&mut self) {
        // A runtime cannot be waited for on the thread of another.
        let runtime = self.runtime.take();
        _ = std::thread::spawn(|| drop(runtime)).join();
    }
}
