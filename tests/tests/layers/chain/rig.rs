//! Servers and clients in one process, of one type so that any can call any other.

use std::future::ready;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};
use tower_weir::chain::{InboundLayer, OutboundLayer};
use tower_weir::{AnyLayer, Priority, Rejection, WeirLayer};

pub(super) type Node = BoxCloneSyncService<Request<String>, Response<String>, BoxError>;
pub(super) type Answer = Result<Response<String>, BoxError>;

/// Bodies are of no interest here.
pub(super) fn node<S, B>(service: S) -> Node
where
    S: Service<Request<String>, Response = Response<B>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError> + 'static,
    S::Future: Send + 'static,
    B: 'static,
{
    let emptied = |response: Response<B>| response.map(|_| String::new());
    Node::new(service.map_response(emptied).map_err(<S::Error as Into<BoxError>>::into))
}

pub(super) fn handler<F>(handle: impl Fn(Request<String>) -> F + Send + Sync + 'static) -> Node
where
    F: Future<Output = Answer> + Send + 'static,
{
    let handle = Arc::new(handle);
    Node::new(service_fn(move |request| handle(request)))
}

pub(super) fn serve(layers: &[AnyLayer], inner: Node) -> Node {
    node(layers.iter().cloned().collect::<WeirLayer>().layer(inner))
}

/// As over a network, the server runs in a task of its own, and no extensions get through.
pub(super) fn client(layer: &OutboundLayer, server: Node) -> Node {
    node(layer.for_client().layer(handler(move |mut request| {
        request.extensions_mut().clear();
        let server = server.clone();
        let task = tokio::spawn(async move { call(&server, request).await });
        async move {
            let mut response = task.await.unwrap()?;
            response.extensions_mut().clear();
            Ok(response)
        }
    })))
}

/// A handler that makes one call of its own, and fails with a 503 if that does.
pub(super) fn calling(next: Node) -> Node {
    handler(move |_| {
        let next = next.clone();
        async move { reply(if is_served(&call(&next, get(&[])).await) { 200 } else { 503 }, &[]) }
    })
}

pub(super) fn call(node: &Node, request: Request<String>) -> BoxFuture<'static, Answer> {
    node.clone().call(request)
}

pub(super) fn trusting() -> InboundLayer {
    InboundLayer::builder().trust_all().build().unwrap()
}

pub(super) fn outbound() -> OutboundLayer {
    OutboundLayer::builder().build().unwrap()
}

pub(super) fn get(headers: &[(&str, &str)]) -> Request<String> {
    weir_tests::get(headers).map(|()| String::new())
}

pub(super) fn to(uri: &str, priority: Priority) -> Request<String> {
    Request::get(uri).extension(priority).body(String::new()).unwrap()
}

pub(super) fn reply(status: u16, headers: &[(&str, &str)]) -> Answer {
    let response = headers.iter().fold(Response::builder(), |response, (name, value)| response.header(*name, *value));
    Ok(response.status(status).body(String::new())?)
}

pub(super) fn is_served(answer: &Answer) -> bool {
    answer.as_ref().is_ok_and(|response| response.status() == 200 && !response.headers().contains_key("grpc-status"))
}

pub(super) fn rejection(answer: Answer) -> Rejection {
    Rejection::find(&*answer.unwrap_err()).unwrap().clone()
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap())
}

/// How many of 200 calls in a row get any response.
pub(super) async fn sent(client: &Node, uri: &str, priority: Priority) -> usize {
    let mut sent = 0;
    for _ in 0..200 {
        sent += usize::from(call(client, to(uri, priority)).await.is_ok());
    }
    sent
}

/// A server that keeps the headers of each request.
#[derive(Clone, Default)]
pub(super) struct Witness(Arc<Mutex<Vec<HeaderMap>>>);

impl Witness {
    pub(super) fn server(&self) -> Node {
        self.before(handler(|_| ready(reply(200, &[]))))
    }

    pub(super) fn before(&self, inner: Node) -> Node {
        let seen = self.0.clone();
        handler(move |request| {
            seen.lock().unwrap().push(request.headers().clone());
            call(&inner, request)
        })
    }

    pub(super) fn calls(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub(super) fn last(&self) -> HeaderMap {
        self.0.lock().unwrap().last().unwrap().clone()
    }

    /// The value of one member of each request's baggage, or "" for none.
    pub(super) fn members(&self, key: &str) -> Vec<String> {
        let value = |headers: &HeaderMap| {
            let mut members = header(headers, "baggage")?.split(',');
            members.find_map(|member| Some(member.strip_prefix(key)?.strip_prefix('=')?.to_owned()))
        };
        self.0.lock().unwrap().iter().map(|headers| value(headers).unwrap_or_default()).collect()
    }
}
