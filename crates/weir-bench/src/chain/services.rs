//! The simulated services. Each does its own work, then calls the next, through the real layers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use http::{Request, Response, StatusCode};
use tokio::sync::Semaphore;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, ServiceExt, service_fn};
use tower_weir::chain::{InboundLayer, OutboundLayer};
use tower_weir::{Adaptive, Priority, PriorityShedLayer, WeirLayer, key};

use super::shape::Shape;
use crate::Outcome;
use crate::overload::queued_limit;

/// The route that ends at the second service, and so does not need the narrow one.
pub(super) const SIDE_PATH: &str = "/side";

/// A request's body: the milliseconds that services before the last have worked on it.
pub(super) type Spent = Arc<AtomicU64>;
pub(super) type Server = BoxCloneSyncService<Request<Spent>, Response<String>, BoxError>;

/// What the front's sign-in knows. It does not travel.
#[derive(Clone, Copy)]
pub(super) struct User {
    pub(super) id: u64,
    pub(super) is_vip: bool,
}

/// The instances of the first service.
pub(super) fn start(shape: &Shape) -> Outcome<Vec<Server>> {
    let date = SystemTime::UNIX_EPOCH + Duration::from_nanos(fastrand::u64(..1 << 61));
    let tier = |workers, is_front, next: &[Vec<Server>]| -> Outcome<Vec<Server>> {
        (0..shape.instances).map(|_| instance(shape, workers, is_front, next, date)).collect()
    };
    let last: Vec<_> = shape.last_workers().map(|workers| tier(workers, false, &[])).collect::<Outcome<_>>()?;
    let middle = tier(shape.upstream_workers, false, &last)?;
    tier(shape.upstream_workers, true, &[middle])
}

fn instance(shape: &Shape, workers: usize, is_front: bool, next: &[Vec<Server>], date: SystemTime) -> Outcome<Server> {
    let outbound = |_| shape.cooperates.then(|| OutboundLayer::builder().build()).transpose();
    let outbound: Vec<_> = next.iter().map(outbound).collect::<Result<_, _>>()?;
    let clients = next.iter().zip(&outbound).map(|(servers, layer)| client(servers.clone(), layer.as_ref())).collect();
    let worker = Worker { pool: Semaphore::new(workers), clients, is_front, shape: *shape };
    let worker = Arc::new(worker);
    let handler = service_fn(move |request| worker.clone().handle(request));

    let inbound = if is_front { InboundLayer::builder() } else { InboundLayer::builder().trust_all() };
    let inbound = shape.cooperates.then(|| inbound.build()).transpose()?;
    let limit = queued_limit(shape.service_time).adaptive(Adaptive::default()).starting_at(date).build()?;
    let route = |needs: &[Option<OutboundLayer>]| -> Outcome<Server> {
        let mut shed = PriorityShedLayer::builder().pressure(limit.pressure());
        shed = needs.iter().flatten().fold(shed, |shed, needed| shed.pressure(needed.pressure()));
        if is_front {
            shed = shed.key(key::extension(|user: &User| user.id)).classify(|head| match head.extensions().get() {
                Some(User { is_vip: true, .. }) => Priority::HIGH,
                _ => Priority::NORMAL,
            });
        }
        let layers = WeirLayer::new().with_optional(inbound.as_ref()).with(shed.build()?).with(&limit);
        Ok(Server::new(layers.layer(handler.clone()).map_response(over_the_wire)))
    };
    let (main, side) = (route(&outbound)?, route(&[])?);
    Ok(Server::new(service_fn(move |request: Request<Spent>| {
        if request.uri().path() == SIDE_PATH { side.clone() } else { main.clone() }.oneshot(request)
    })))
}

/// Only a message's status and headers reach the other side.
fn over_the_wire<B>(response: Response<B>) -> Response<String> {
    let (mut head, _) = response.into_parts();
    head.extensions.clear();
    Response::from_parts(head, String::new())
}

/// Each instance of the service is a host, named by its number.
fn client(servers: Vec<Server>, outbound: Option<&OutboundLayer>) -> Server {
    let transport = service_fn(move |mut request: Request<Spent>| {
        request.extensions_mut().clear();
        let host = request.uri().host().and_then(|host| host.strip_prefix("instance-")?.parse().ok());
        servers[host.unwrap_or(0_usize)].clone().oneshot(request)
    });
    Server::new(WeirLayer::new().with_optional(outbound).for_client().layer(transport).map_response(over_the_wire))
}

struct Worker {
    pool: Semaphore,
    clients: Vec<Server>,
    is_front: bool,
    shape: Shape,
}

impl Worker {
    async fn handle(self: Arc<Self>, request: Request<Spent>) -> Result<Response<String>, BoxError> {
        let (head, spent) = request.into_parts();
        let millis = (self.shape.service_time.as_secs_f64() * 1000.0 * (0.5 + fastrand::f64())).round() as u64;
        let worker = self.pool.acquire().await?;
        if !self.clients.is_empty() {
            spent.fetch_add(millis, Relaxed);
        }
        tokio::time::sleep(Duration::from_millis(millis)).await;
        drop(worker);

        let clients = self.clients.iter().filter(|_| self.is_front || head.uri.path() != SIDE_PATH);
        let call = async |client: Server| {
            let uri = format!("http://instance-{}{}", fastrand::usize(..self.shape.instances), head.uri.path());
            client.oneshot(Request::get(uri).body(spent.clone())?).await
        };
        let calls: Vec<_> = clients.cloned().map(call).collect();
        let is_served =
            join_all(calls).await.iter().all(|reply| reply.as_ref().is_ok_and(|it| it.status().is_success()));
        let status = if is_served { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        Ok(Response::builder().status(status).body(String::new())?)
    }
}
