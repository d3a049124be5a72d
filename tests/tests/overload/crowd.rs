//! Requests, a backend with a true capacity, and steady traffic.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};
use tower::util::BoxCloneSyncService;
use tower::{Service, service_fn};
use tower_weir::{Priority, Reason};
use weir_tests::{get, reason, send};

/// What became of a request, and after how long.
pub(crate) type Fate = (Option<Reason>, Duration);

/// A request that takes `millis` at a `weir_tests::Backend`.
pub(crate) fn taking(millis: u32) -> Request<()> {
    get(&[("x-takes-ms", &millis.to_string())])
}

pub(crate) fn with<T: Clone + Send + Sync + 'static>(mut request: Request<()>, extension: T) -> Request<()> {
    request.extensions_mut().insert(extension);
    request
}

pub(crate) fn from(user: impl ToString, mut request: Request<()>) -> Request<()> {
    request.headers_mut().insert("x-user", user.to_string().parse().unwrap());
    request
}

pub(crate) fn ranked(priority: Priority, millis: u32) -> Request<()> {
    with(taking(millis), priority)
}

/// An HTTP service as these tests use it.
pub(crate) trait Served: Clone {
    fn fate(&self, request: Request<()>) -> JoinHandle<Fate>;
}

impl<S, B> Served for S
where
    S: Service<Request<()>, Response = Response<B>, Error = Infallible, Future: Send + 'static> + Clone,
    B: Send + 'static,
{
    fn fate(&self, request: Request<()>) -> JoinHandle<Fate> {
        let (sent, response) = (Instant::now(), send(self, request));
        tokio::spawn(async move { (reason(&response.await.unwrap()), sent.elapsed()) })
    }
}

pub(crate) async fn all(fates: impl IntoIterator<Item = JoinHandle<Fate>>) -> Vec<Fate> {
    futures_util::future::try_join_all(fates).await.unwrap()
}

pub(crate) fn served(millis: u64) -> Fate {
    (None, Duration::from_millis(millis))
}

pub(crate) fn refused(reason: Reason, millis: u64) -> Fate {
    (Some(reason), Duration::from_millis(millis))
}

pub(crate) fn share_served<'a>(fates: impl IntoIterator<Item = &'a Fate>) -> f64 {
    let (served, sent) =
        fates.into_iter().fold((0, 0), |(served, sent), fate| (served + u32::from(fate.0.is_none()), sent + 1));
    f64::from(served) / f64::from(sent)
}

/// Sends `per_second` requests, at seeded random times, for `length`. `make` is told the time since the start.
pub(crate) async fn traffic<T>(
    service: &impl Served,
    per_second: f64,
    length: Duration,
    mut make: impl FnMut(Duration, &mut fastrand::Rng) -> (T, Request<()>),
) -> Vec<(T, Fate)> {
    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(7));
    let (mut at, mut labels, mut fates) = (Duration::ZERO, Vec::new(), Vec::new());
    while at < length {
        if start + at > Instant::now() {
            sleep_until(start + at).await;
        }
        let (label, request) = make(at, &mut random);
        labels.push(label);
        fates.push(service.fate(request));
        at += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / per_second);
    }
    labels.into_iter().zip(all(fates).await).collect()
}

/// A backend whose requests queue for one of its workers, and then take `x-takes-ms`.
pub(crate) fn workers(pool: &Arc<Semaphore>) -> BoxCloneSyncService<Request<()>, Response<String>, Infallible> {
    let pool = pool.clone();
    BoxCloneSyncService::new(service_fn(move |request: Request<()>| {
        let pool = pool.clone();
        async move {
            let _worker = pool.acquire().await.unwrap();
            sleep(Duration::from_millis(request.headers()["x-takes-ms"].to_str().unwrap().parse().unwrap())).await;
            Ok(Response::default())
        }
    }))
}
