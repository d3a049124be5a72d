//! Changes that the console did not make: a policy's reloads, and the program's own.

use serde_json::{Value, json};
use tower_weir::ConcurrencyLimitLayer;
use tower_weir_policy::Policy;

use crate::rig::{Operator, assert_has, console};

const WORKERS: &str = "buy.concurrency_limit";
const BREAKER: &str = "buy.circuit_breaker";

fn file(limit: u32, more: &str) -> String {
    format!("version = 1\nstacks.buy.circuit_breaker = {{}}\nstacks.buy.concurrency_limit.limit = {limit}\n{more}")
}

fn watched() -> (Policy, Operator) {
    let policy = Policy::builder().load(&file(8, "")).unwrap();
    (policy.clone(), Operator::of(console().policy(&policy)))
}

fn effect(layer: &str, control: &str, [before, after]: [&str; 2], undoes: bool) -> Value {
    json!({ "layer": layer, "control": control, "before": before, "after": after, "undoes": undoes })
}

#[tokio::test]
async fn refused_policy_is_told_with_its_line_until_a_good_one_comes() {
    let (policy, operator) = watched();
    let loaded = operator.status().await["policies"][0].take();
    policy.reload(&file(9, "stacks.buy.leaky_queu = {}")).unwrap_err();
    let status = operator.status().await;
    let unchanged = json!({ "generation": 1, "applied_unix_seconds": loaded["applied_unix_seconds"], "error_line": 4 });
    assert_has(&status["policies"][0], unchanged);
    assert!(status["policies"][0]["error"].as_str().unwrap().contains("leaky_queu"));
    assert_eq!((&status["layers"][1]["limit"], &status["changes"]), (&json!(8), &json!([])));

    policy.reload(&file(9, "")).unwrap();
    let reloaded = operator.status().await["policies"][0].take();
    assert_has(&reloaded, json!({ "generation": 2, "error": null }));
    assert!(reloaded["applied_unix_seconds"].as_f64() > loaded["applied_unix_seconds"].as_f64());
}

#[tokio::test]
async fn reload_is_listed_with_what_it_put_back_and_leaves_a_forced_breaker() {
    let (policy, operator) = watched();
    operator.change(WORKERS, "limit", json!({ "limit": 3 })).await;
    operator.change(BREAKER, "circuit", json!({ "circuit": "forced_open" })).await;
    policy.reload(&file(8, "stacks.buy.leaky_queue.rate = { count = 9, per = '1s' }")).unwrap();

    let changes = operator.status().await["changes"].take();
    let put_back = effect(WORKERS, "limit", ["3", "8"], true);
    let added = effect("buy.leaky_queue", "layer", ["none", "present"], false);
    assert_has(&changes[0], json!({ "source": "policy", "control": "reload", "effects": [put_back, added] }));
    assert_has(&changes[1], json!({ "control": "circuit", "holds": true, "is_undone": false }));
    assert_has(&changes[2], json!({ "control": "limit", "holds": false, "is_undone": true }));
}

#[tokio::test]
async fn change_that_is_copied_into_the_file_is_neither_undone_nor_at_risk() {
    let (policy, operator) = watched();
    operator.change(WORKERS, "limit", json!({ "limit": 3 })).await;
    policy.reload(&file(3, "")).unwrap();
    let changes = operator.status().await["changes"].take();
    assert_eq!(changes[0]["effects"], json!([]));
    assert_has(&changes[1], json!({ "holds": false, "is_undone": false }));
}

#[tokio::test]
async fn reload_that_removes_a_layer_undoes_its_changes() {
    let (policy, operator) = watched();
    operator.change(BREAKER, "circuit", json!({ "circuit": "forced_open" })).await;
    policy.reload("version = 1\nstacks.buy.concurrency_limit.limit = 8").unwrap();
    let changes = operator.status().await["changes"].take();
    assert_eq!(changes[0]["effects"], json!([effect(BREAKER, "layer", ["present", "none"], false)]));
    assert_eq!(changes[1]["is_undone"], true);
}

#[tokio::test]
async fn program_that_tunes_a_limit_takes_one_line_and_undoes_the_consoles_change() {
    let workers = ConcurrencyLimitLayer::builder().limit(8).build().unwrap();
    let (operator, id) = Operator::of_layer(&workers).await;
    operator.change(&id, "limit", json!({ "limit": 3 })).await;
    assert_eq!(operator.status().await["program_changes"], json!([]));
    for limit in 100..160 {
        workers.set_limit(limit);
        operator.status().await;
    }
    let status = operator.status().await;
    assert_has(&status["changes"][0], json!({ "after": "3", "is_undone": true }));
    assert_eq!(status["program_changes"].as_array().unwrap().len(), 1);
    assert_has(&status["program_changes"][0], json!({ "source": "program", "before": "158", "after": "159" }));
}

#[tokio::test]
async fn change_holds_until_it_is_set_back_and_stays_listed_meanwhile() {
    let (_policy, operator) = watched();
    operator.change(BREAKER, "enforcement", json!({ "enforcement": "off" })).await;
    for limit in (100..160).chain([8, 8]) {
        operator.change(WORKERS, "limit", json!({ "limit": limit })).await;
    }
    let changes = operator.status().await["changes"].take();
    let holding: Vec<_> = changes.as_array().unwrap().iter().filter(|change| change["holds"] == true).collect();
    assert_eq!(holding, [&changes[49]]);
    assert_eq!((&changes[49]["after"], &changes[0]["before"]), (&json!("off"), &json!("159")));
}
