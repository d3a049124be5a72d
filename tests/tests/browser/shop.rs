//! A shop's layers under a trickle of traffic, and their console on loopback.

use tower::Layer;
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, LeakyQueueLayer, PriorityShedLayer, Quota,
    RateLimitLayer, key,
};
use tower_weir_console::ConsoleBuilder;
use weir_tests::servers::Port;
use weir_tests::{Backend, MILLISECOND, SECOND, get, send};

use crate::rig::Server;

/// Each would run a script or add an element, if it were taken for markup.
pub(crate) const KEY: &str = "<script>window.ran = true</script><img src=x>";
pub(crate) const NAME: &str = "<img src=x onerror=window.ran=true>";

pub(crate) struct Shop {
    pub(crate) reviews: DegradeLayer,
    pub(crate) buyers: RateLimitLayer,
    pub(crate) queue: LeakyQueueLayer,
    pub(crate) workers: ConcurrencyLimitLayer,
    _server: Server,
}

impl Shop {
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
        let server = Server::start(port, console);
        let (read, buy) = (reviews.layer(Backend::default()), buyers.layer(Backend::default()));
        server.spawn(async move {
            loop {
                _ = (send(&read, get(&[])).await, send(&buy, get(&[("x-user", KEY)])).await);
                tokio::time::sleep(20 * MILLISECOND).await;
            }
        });
        Self { reviews, buyers, queue, workers, _server: server }
    }
}
