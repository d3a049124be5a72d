//! What code registers is what the layers call.

use std::sync::mpsc;

use http::Response;
use tower::Layer;
use tower_weir::circuit_breaker::CircuitState;
use weir_tests::grpc::{Echo, say};
use weir_tests::log;
use weir_tests::{get, send, text};

use crate::rig::{BrokenStore, api, daily, names, passes, serve, serve_with, status};

#[tokio::test(start_paused = true)]
async fn rate_limit_uses_its_closures() {
    let (_, service) = serve(&format!(
        "[[stacks.api.rate_limit]]
         {}
         cost = 'double'
         skip_if = 'marked'
         deny_if = 'banned'
         plan_fn = 'tier'
         plan.pro = {{ algorithm = 'exact', count = 8, per = '1h' }}",
        daily(4)
    ));
    assert_eq!(passes(&service, &[]).await, 2);
    assert_eq!(passes(&service, &[("x-pro", "")]).await, 4);
    assert_eq!(passes(&service, &[("x-marked", "")]).await, 10);
    assert_eq!(status(&service, &[("x-banned", "")]).await, 403);

    let (_, refunded) = serve(&format!("rate_limit = {{ final_cost = 'free', {} }}", daily(1)));
    assert_eq!(passes(&refunded, &[]).await, 10);
}

#[tokio::test(start_paused = true)]
async fn rate_limit_counts_in_the_store_that_it_names_or_else_the_default() {
    for (store, expected) in [("", (1, 0)), ("store = 'named'", (0, 1)), ("store = 'memory'", (0, 0))] {
        let (default, named) = (BrokenStore::default(), BrokenStore::default());
        let stores = names().default_store(default.clone()).store("named", named.clone());
        let (_, service) = serve_with(stores, &format!("[[stacks.api.rate_limit]]\n{}\n{store}", daily(1)));
        assert_eq!(status(&service, &[]).await, 200);
        assert_eq!((default.calls(), named.calls()), expected, "{store}");
    }
}

#[tokio::test(start_paused = true)]
async fn breaker_judges_and_reports_through_its_closures() {
    let (sender, changes) = mpsc::channel();
    let (_, service) = serve_with(
        names().on_state_change("pager", move |change| sender.send(change.to).unwrap()),
        "circuit_breaker = { consecutive_failures = 3, classify = 'strict', on_state_change = 'pager' }",
    );
    assert_eq!(passes(&service, &[]).await, 3);
    assert_eq!(changes.try_iter().collect::<Vec<_>>(), [CircuitState::Open]);
}

#[tokio::test(start_paused = true)]
async fn layer_tells_its_hook_of_each_refusal() {
    let (sender, heard) = mpsc::channel();
    let (_, service) = serve_with(
        names().on_refusal("audit", move |refused, _, _| sender.send(refused.layer().to_owned()).unwrap()),
        "concurrency_limit = { limit = 0, on_refusal = 'audit' }",
    );
    assert_eq!(status(&service, &[]).await, 503);
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), ["api.concurrency_limit"]);
}

#[tokio::test(start_paused = true)]
async fn queue_takes_priorities_and_deadlines_from_its_closures() {
    let (_, service) = serve(
        "[stacks.api.concurrency_limit]
         limit = 1
         queue = { capacity = 2, max_wait = '1h' }
         priority = 'vip'
         deadline = 'soon'",
    );
    let slow = ("x-takes-ms", "600");
    let [first, early, vip] = [get(&[slow]), get(&[slow]), get(&[slow, ("x-vip", "")])].map(|get| send(&service, get));
    assert_eq!([first.await, early.await, vip.await].map(|reply| reply.unwrap().status().as_u16()), [200, 504, 200]);
}

#[tokio::test(start_paused = true)]
async fn refusals_are_edited() {
    let (policy, service) =
        serve("concurrency_limit = { limit = 0, http_refusal = 'teapot', grpc_refusal = 'aborted' }");
    assert_eq!(status(&service, &[]).await, 418);
    assert_eq!(say(policy.stack("api").unwrap().layer(Echo), "hi").await.unwrap_err().code(), tonic::Code::Aborted);
}

#[tokio::test(start_paused = true)]
async fn fallbacks_answer_for_a_layer_further_in() {
    let waiting = names()
        .async_fallback("empty", |_, _| async { Response::new("later".into()) })
        .async_grpc_fallback("blank", |_, _| async { Some("later".into()) });
    for (names, http, grpc) in [(names(), "[]", "blank"), (waiting, "later", "later")] {
        let lines = "degrade = { fallback = 'empty', grpc_fallback = 'blank' }\nconcurrency_limit.limit = 0";
        let (policy, service) = serve_with(names, lines);
        assert_eq!(text(send(&service, get(&[])).await.unwrap()).await, http);
        assert_eq!(say(policy.stack("api").unwrap().layer(Echo), "hi").await.unwrap().into_inner(), grpc);
    }
}

#[tokio::test(start_paused = true)]
async fn plan_that_a_reload_adds_is_named_by_the_request() {
    log::start();
    let names = names().plan_fn("account", |head| head.extensions().get::<String>().map_or("default", |plan| plan));
    let lines = format!("[[stacks.api.rate_limit]]\nplan_fn = 'account'\n{}", daily(0));
    let (policy, service) = serve_with(names, &lines);
    let on_plan = async |plan: &str| {
        let mut request = get(&[]);
        request.extensions_mut().insert(plan.to_owned());
        send(&service, request).await.unwrap().status()
    };
    assert_eq!([on_plan(&"\n\u{1b}é".repeat(10_000)).await, on_plan("gold").await], [429, 429]);
    let log = log::text();
    let [line] = log.lines().filter(|line| line.contains("never added")).collect::<Vec<_>>()[..] else {
        panic!("{log}")
    };
    assert!(line.contains(r"\n\u{1b}é") && line.len() < 600, "{line}");

    policy.reload(&api(&format!("{lines}\nplan.gold = []"))).unwrap();
    assert_eq!(on_plan("gold").await, 200);
}

#[tokio::test(start_paused = true)]
async fn rate_limit_can_be_metered_and_take_quotas_from_requests() {
    let own = || names().quotas_fn("own", |_| Some(vec![tower_weir::Quota::exact(3, weir_tests::SECOND)]));
    let limit = |keys: &str| format!("rate_limit = {{ key = 'user', {keys}, {} }}", daily(1));
    assert_eq!(passes(&serve_with(own(), &limit("quotas_fn = 'own'")).1, &[("x-user", "ann")]).await, 3);
    assert_eq!(passes(&serve(&limit("metered = true")).1, &[("x-user", "ann")]).await, 10);
    let error = names().load(&api(&limit("store = 'shelf', share_overrides = true"))).unwrap_err();
    assert!(error.to_string().contains("does not implement Store::overrides"), "{error}");
}
