//! The input is a policy file. It is loaded, and also reloaded over a running policy.

#![no_main]

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::SocketAddr;

use futures_util::FutureExt;
use http::{Request, Response};
use tower::{Layer, Service, service_fn};
use tower_weir::circuit_breaker::Outcome;
use tower_weir::store::{Call, Store, StoreFuture};
use tower_weir::{Pressure, Priority, Quota, key};
use tower_weir_policy::{Policy, PolicyBuilder};
use weir_fuzz::run;

const RUNNING: &str = include_str!("../../tests/tests/policy/sample.toml");
const LONGEST_MESSAGE: usize = 1000;

libfuzzer_sys::fuzz_target!(|text: &str| run(async {
    let running = names().load(RUNNING).unwrap();
    let (before, reloaded) = (outline(&running), running.reload(text));
    match names().load(text) {
        Ok(loaded) => {
            assert_eq!(reloaded, Ok(()), "a file that loads must also reload");
            assert_eq!(outline(&running), outline(&loaded));
            send_through_each_stack(&running);
            running.reload(RUNNING).unwrap();
        }
        Err(error) => {
            let (message, lines) = (error.to_string(), 1..=text.lines().count().max(1));
            assert!(error.line().is_none_or(|line| lines.contains(&line)), "outside the file: {message}");
            assert!(
                message.len() <= LONGEST_MESSAGE && !message.contains(char::is_control),
                "unfit for a log: {message:?}"
            );
            assert_eq!((reloaded, running.generation()), (Err(error), 1));
        }
    }
    assert_eq!(outline(&running), before);
}));

fn outline(policy: &Policy) -> Vec<String> {
    policy.layers().iter().map(|(stack, layer)| format!("{stack}: {layer:?}")).collect()
}

/// No setting that was accepted may cause a panic when it is used.
fn send_through_each_stack(policy: &Policy) {
    let backend = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::new())));
    for stack in policy.layers().into_iter().map(|(stack, _)| stack).collect::<BTreeSet<_>>() {
        let mut service = policy.stack(&stack).unwrap().layer(backend);
        let request = || {
            let request =
                Request::builder().header("x-user-id", "ada").header("x-api-key", "key").header("host", "shop");
            request.extension(SocketAddr::from(([192, 0, 2, 7], 40_000))).body(()).unwrap()
        };
        for reply in [(); 4].map(|()| service.call(request())) {
            reply.now_or_never();
        }
    }
    for (_, layer) in policy.layers() {
        assert_eq!((layer.stats().in_flight, layer.stats().waiting), (0, 0), "{layer:?}");
        assert!(layer.pressure().level() >= 0.0, "{layer:?}");
    }
}

struct Absent;

impl Store for Absent {
    fn check(&self, _: &Quota) -> Result<(), String> {
        Ok(())
    }

    fn call(&self, _: Call) -> StoreFuture {
        Box::pin(async { Err("absent".into()) })
    }
}

/// The names that the seeds use.
fn names() -> PolicyBuilder {
    let builder = Policy::builder().key("user", key::header("x-user-id")).pressure("dial", Pressure::default());
    let builder = builder.store("shelf", Absent).condition("marked", |_| false).condition("banned", |_| false);
    let builder = builder.plan_fn("tier", |_| "pro").cost("double", |_| 2).final_cost("free", |_, _| 0);
    let builder = builder.priority("vip", |_| Priority::HIGH).deadline("soon", |_| None);
    let builder = builder.outcome("strict", |_| Outcome::Failure).on_state_change("pager", |_| {});
    let builder = builder.http_refusal("teapot", |_, _| {}).grpc_refusal("aborted", |_, _| {});
    builder.fallback("empty", |_, _| None).grpc_fallback("blank", |_, _| None)
}
