//! Policies from a few lines of text, and requests through them.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use http::{Response, StatusCode};
use tower::Layer;
use tower_weir::circuit_breaker::Outcome;
use tower_weir::store::{Algorithm, Call, Store, StoreFuture};
use tower_weir::{AnyLayer, Deadline, Head, Pressure, Priority, Quota, key};
use tower_weir_policy::{Policy, PolicyBuilder, PolicyError, StackService};
use weir_tests::{Backend, SECOND, get, send};

pub(crate) const SAMPLE: &str = include_str!("sample.toml");

pub(crate) type Api = StackService<Backend>;

/// A file whose stack `api` has these lines. The first of them is line 3.
pub(crate) fn api(lines: &str) -> String {
    format!("version = 1\n[stacks.api]\n{lines}\n")
}

/// The key `quotas` of a rate limit whose window outlasts any test.
pub(crate) fn daily(count: usize) -> String {
    format!(r#"quotas = [{{ algorithm = "fixed_window", count = {count}, per = "1d" }}]"#)
}

pub(crate) fn serve(lines: &str) -> (Policy, Api) {
    serve_with(names(), lines)
}

pub(crate) fn serve_with(names: PolicyBuilder, lines: &str) -> (Policy, Api) {
    let policy = names.load(&api(lines)).unwrap();
    let service = policy.stack("api").unwrap().layer(Backend::default());
    (policy, service)
}

pub(crate) async fn status(service: &Api, headers: &[(&str, &str)]) -> u16 {
    send(service, get(headers)).await.unwrap().status().as_u16()
}

/// How many of ten requests in a row pass.
pub(crate) async fn passes(service: &Api, headers: &[(&str, &str)]) -> usize {
    let mut passed = 0;
    for _ in 0..10 {
        passed += usize::from(status(service, headers).await == 200);
    }
    passed
}

pub(crate) fn layer(policy: &Policy, name: &str) -> AnyLayer {
    policy.layers().into_iter().map(|(_, layer)| layer).find(|layer| layer.name() == name).expect(name)
}

pub(crate) fn layer_names(policy: &Policy) -> Vec<String> {
    policy.layers().iter().map(|(_, layer)| layer.name().to_owned()).collect()
}

pub(crate) fn describe(contents: impl AsRef<[u8]>) -> Result<String, PolicyError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    names().check(&file)
}

/// A store that keeps no token buckets, and fails each call after counting it.
#[derive(Clone, Default)]
pub(crate) struct BrokenStore(Arc<AtomicUsize>);

impl BrokenStore {
    pub(crate) fn calls(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Store for BrokenStore {
    fn check(&self, quota: &Quota) -> Result<(), String> {
        if matches!(quota.algorithm(), Algorithm::TokenBucket { .. }) { Err("is a bucket".into()) } else { Ok(()) }
    }

    fn call(&self, _: Call) -> StoreFuture {
        self.0.fetch_add(1, SeqCst);
        Box::pin(async { Err("out of order".into()) })
    }
}

/// One name of each kind.
pub(crate) fn names() -> PolicyBuilder {
    weir_tests::log::start();
    let has = |head: &Head<'_>, header: &str| head.headers().contains_key(header);
    Policy::builder()
        .key("user", key::header("x-user"))
        .pressure("dial", Pressure::default())
        .store("shelf", BrokenStore::default())
        .condition("marked", move |head| has(head, "x-marked"))
        .condition("banned", move |head| has(head, "x-banned"))
        .plan_fn("tier", move |head| if has(head, "x-pro") { "pro" } else { "default" })
        .cost("double", |_| 2)
        .final_cost("free", |_, _| 0)
        .priority("vip", move |head| if has(head, "x-vip") { Priority::CRITICAL } else { Priority::NORMAL })
        .deadline("soon", |_| Some(Deadline::after(SECOND)))
        .outcome("strict", |_| Outcome::Failure)
        .on_state_change("pager", |_| {})
        .fallback("empty", |_, _| Response::new("[]".into()))
        .grpc_fallback("blank", |_, _| Bytes::from("blank"))
        .http_refusal("teapot", |_, response| *response.status_mut() = StatusCode::IM_A_TEAPOT)
        .grpc_refusal("aborted", |_, headers| _ = headers.insert("grpc-status", 10.into()))
}
