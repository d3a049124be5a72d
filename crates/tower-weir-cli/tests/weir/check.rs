//! `weir check`.

use crate::rig::{BY_ADDRESS, Desk, assert_has};

const EVERY_NAME: &str = r#"
waiting_room = { key = "user", rate = { count = 5, per = "1s" }, setup = "fleet", pressure = "cpu" }
concurrency_limit = { limit = 4, store = "redis", lease_time = "5s" }
degrade = { fallback = "empty", on_refusal = "audit" }
[[stacks.api.rate_limit]]
key = ["user", "route"]
quotas = { algorithm = "exact", count = 2, per = "5s" }
cost = "tokens"
share_overrides = true
cpu_clock = true
"#;

#[test]
fn says_what_a_policy_does_and_that_it_needs_no_code() {
    let run = Desk::new(BY_ADDRESS).weir(&["check", "policy.toml"]);
    assert!(run.succeeded);
    assert_has(run.out, &["at most 3 in any 1 minute", "need not register"]);
}

#[test]
fn lists_each_name_with_the_method_that_registers_it() {
    let run = Desk::new(EVERY_NAME).weir(&["check", "policy.toml"]);
    assert!(run.succeeded, "{}", run.error);
    let names = [("key", "user"), ("room_setup", "fleet"), ("pressure", "cpu"), ("store", "redis"), ("cost", "tokens")];
    for (method, name) in names.into_iter().chain([("fallback", "empty"), ("on_refusal", "audit")]) {
        assert_eq!(run.out.matches(&format!(".{method}({name:?}, ..)")).count(), 1, "{}", run.out);
    }
    assert_has(run.out, &[".default_store(..)"]);
}

#[test]
fn policy_that_names_stores_is_replayed_without_them() {
    let desk = Desk::new(EVERY_NAME).with("log", "time,user,route,tokens\n1.0,ada,/,2\n1.5,ada,/,1\n1.5,ada,/buy,1\n");
    assert_eq!(desk.report(&["log"])["refused"], 1);
}

#[test]
fn doubts_a_name_that_is_nearly_built_in() {
    let run = Desk::new(&BY_ADDRESS.replace("\"ip\"", "\"ipp\"")).weir(&["check", "policy.toml"]);
    assert_has(run.out, &["did you mean \"ip\"?"]);
}

#[test]
fn gives_the_line_and_cause_of_a_fault_and_fails() {
    let desk = Desk::new("\nconcurrency_limit.limt = 4");
    for command in ["check", "replay"] {
        let run = desk.weir(&[command, "policy.toml"]);
        assert!(!run.succeeded && run.out.is_empty());
        assert_has(run.error, &["policy.toml, line 4", "\"limt\"", "the nearest is \"limit\""]);
    }
    assert_has(desk.weir(&["check", "absent.toml"]).error, &["absent.toml", "cannot be read"]);
}
