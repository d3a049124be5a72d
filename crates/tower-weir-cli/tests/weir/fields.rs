//! `--field` and `--stack`.

use serde_json::json;

use crate::rig::{BY_ADDRESS, Desk, assert_has, combined, counts, error, report, table};

fn keyed(key: &str) -> String {
    BY_ADDRESS.replace("\"ip\"", key)
}

#[test]
fn name_that_the_log_lacks_is_an_error_that_lists_the_columns() {
    let log = combined("192.0.2.1", 0);
    for (key, name) in [("\"user\"", "user"), ("\"header:X-Api-Key\"", "x-api-key"), ("\"host\"", "host")] {
        assert_has(error(&keyed(key), &log, &[]), &[&format!("--field {name}=COLUMN"), "remote_user", "user_agent"]);
    }
    assert_has(error(BY_ADDRESS, &log, &["--field", "duration=took"]), &["duration=took", "remote_addr"]);
    assert_has(error(BY_ADDRESS, "when,who\n1.5,192.0.2.1\n", &[]), &["--field time=COLUMN", "when, who"]);
    assert_has(error(BY_ADDRESS, r#"{"at":1.5,"a":{"b":1}}"#, &[]), &["--field time=COLUMN", "--field ip=", "a.b"]);
}

#[test]
fn columns_are_found_by_name_case_path_or_number() {
    let log = "When;Who\n".to_owned() + &"1.5;192.0.2.1\n".repeat(5);
    for fields in [["time=When", "ip=Who"], ["TIME=when", "IP=WHO"], ["time=1", "ip=2"]] {
        assert_eq!(counts(&report(BY_ADDRESS, &log, &["--field", fields[0], "--field", fields[1]])), [5, 2, 0]);
    }
    let log = "{\"ts\":1.5,\"auth\":{\"account\":7}}\n".repeat(5);
    for field in ["user=auth.account", "user=account"] {
        assert_eq!(report(&keyed("\"user\""), &log, &["--field", field])["layers"][0]["most_refused"][0]["key"], "7");
    }
}

#[test]
fn header_is_found_in_caddys_log_even_if_the_first_line_lacks_it() {
    let line = |headers| {
        format!(
            "{}\n",
            json!({ "ts": 1.5, "request": { "headers": headers }, "resp_headers": { "X-Api-Key": ["no"] } })
        )
    };
    let log = line(json!({})) + &line(json!({ "X-Api-Key": ["abc"] })).repeat(5);
    let report = report(&keyed("\"header:x-api-key\""), log, &[]);
    assert_eq!(report["layers"][0]["reasons"], json!({ "missing_key": 1, "rate_exceeded": 2 }));
    assert_has(&report["notes"], &["for 1 request,"]);
}

#[test]
fn key_falls_back_when_a_field_is_declared_absent() {
    let stack = keyed(r#"{ or = ["header:x-api-key", "ip"] }"#);
    assert_eq!(counts(&report(&stack, combined("192.0.2.1", 0).repeat(5), &["--field", "x-api-key="])), [5, 2, 0]);
}

#[test]
fn trusted_proxy_hands_over_the_client_that_nginx_logged_last() {
    let line = |client: u8| combined("10.0.0.1", 0).replace('\n', &format!(" \"192.0.2.{client}\"\n"));
    let stack = keyed(r#"{ ip = { trusted_proxies = "10.0.0.0/8" } }"#);
    let report = report(&stack, (0..8).map(|request| line(request % 2)).collect::<String>(), &[]);
    assert_eq!((counts(&report), &report["callers"]), ([8, 2, 0], &json!({ "seen": 2, "touched": 2 })));
}

#[test]
fn route_is_the_path_without_its_query() {
    let log = combined("192.0.2.1", 0).repeat(2) + &combined("192.0.2.2", 0).replace("page=2", "page=3").repeat(2);
    assert_eq!(report(&keyed("\"route\""), log, &[])["layers"][0]["most_refused"][0]["key"], "/phones");
}

#[test]
fn cost_can_add_columns_and_a_plan_picks_the_quota() {
    let stack = r#"
        [[stacks.api.rate_limit]]
        key = "user"
        cost = "tokens"
        plan_fn = "tier"
        skip_if = "probe"
        quotas = { algorithm = "exact", count = 1500, per = "1m" }
        plan.pro = { algorithm = "exact", count = 5000, per = "1m" }"#;
    let rows = [
        "ada,,\"1,000\",100,no",
        "ada,,300,101,",
        "ada,,9,0,yes",
        "bob,pro,4000,0,0",
        "bob,pro,1000,0,0",
        "bob,pro,0,1,0",
    ];
    let log = table("user,tier,in,out,probe", (0..).zip(rows));
    assert_has(error(stack, &log, &[]), &["the cost \"tokens\""]);
    let report = report(stack, log, &["--field", "tokens=in+out"]);
    assert_eq!(counts(&report), [6, 2, 0]);
    let suggested = |place: usize| {
        (
            &report["layers"][0]["suggestions"][place]["plan"],
            &report["layers"][0]["suggestions"][place]["quotas"][0]["count"],
        )
    };
    assert_eq!([suggested(0), suggested(2)], [(&json!("default"), &json!(1501)), (&json!("pro"), &json!(5001))]);
}

#[test]
fn metered_and_final_costs_replace_the_estimate() {
    for (setting, field) in [("metered = true", "metered=used"), ("final_cost = \"real\"", "real=used")] {
        let stack = BY_ADDRESS.replace("key =", &format!("{setting}, key ="));
        let log = table("ip,used", [(0, "192.0.2.1,4"), (1000, "192.0.2.1,1")]);
        assert_eq!(counts(&report(&stack, &log, &["--field", field])), [2, 1, 0]);
    }
    let stack = BY_ADDRESS.replace("key =", "metered = true, key =");
    assert_has(error(&stack, table("ip", [(0, "::1")]), &[]), &["--field metered=COLUMN"]);
}

#[test]
fn durations_have_the_unit_of_their_column_or_their_own() {
    let cases = [
        ("duration", "0.25", None),
        ("Latency (ms)", "250", None),
        ("duration", "250ms", None),
        ("duration", "\"0,25\"", None),
        ("took", "250000", Some("duration=took:us")),
        ("tookMs", "250", Some("duration=tookMs")),
    ];
    for (column, value, field) in cases {
        let arguments: Vec<_> = field.into_iter().flat_map(|field| ["--field", field]).collect();
        let log = table(column, [0, 200, 260].map(|millis| (millis, value)));
        assert_eq!(counts(&report("concurrency_limit.limit = 1", log, &arguments)), [3, 1, 0], "{column}: {value}");
    }
    for extra in ["0.250", "250000"] {
        let log = combined("192.0.2.1", 0).replace('\n', &format!(" {extra}\n"));
        assert_has(&report(BY_ADDRESS, log, &["--field", "duration=extra1"])["notes"], &["250.000 ms"]);
    }
}

#[test]
fn one_of_several_stacks_must_be_chosen() {
    let desk = Desk::new(&format!("concurrency_limit.limit = 1\n[stacks.buy]\n{BY_ADDRESS}"));
    let desk = desk.with("log", combined("192.0.2.1", 0).repeat(5));
    assert_has(desk.replay(&["log"]).error, &["--stack", "api, buy"]);
    assert_has(desk.replay(&["log", "--stack", "bye"]).error, &["\"bye\"", "api, buy"]);
    assert_eq!(counts(&desk.report(&["log", "--stack", "buy"])), [5, 2, 0]);
}

#[test]
fn credential_that_the_server_has_redacted_is_an_error() {
    let log = json!({ "ts": 1.5, "request": { "client_ip": "::1", "headers": { "Authorization": ["REDACTED"] } } })
        .to_string();
    assert_has(error(&keyed("\"bearer\""), &log, &[]), &["line 1", "REDACTED", "--field authorization="]);
    assert_eq!(counts(&report(&keyed("\"bearer\""), &log, &["--field", "authorization=client_ip"])), [1, 0, 0]);
}

#[test]
fn list_of_upstreams_is_one_column_whose_times_add_up() {
    for list in ["0.5, 0.25", "urt=0.5 : 0.25", "0.5, -, 0.25"] {
        let log = combined("192.0.2.1", 0).replace('\n', &format!(" {list} ada\n")).repeat(4);
        let report = report(&keyed("\"user\""), log, &["--field", "duration=extra1", "--field", "user=extra2"]);
        assert_has(report, &["750.000 ms", r#""key":"ada""#]);
    }
}

#[test]
fn durations_in_the_wrong_unit_are_not_dropped_in_silence() {
    assert_has(error(BY_ADDRESS, table("ip,duration", [(0, "::1,5000000")]), &[]), &["duration=COLUMN:ms"]);
    let traefik = json!({ "StartUTC": "2031-03-14T09:00:00.5Z", "ClientAddr": "192.0.2.1:80", "Duration": 5_000_000 });
    assert_has(report(BY_ADDRESS, traefik.to_string(), &[]), &["average 5.000 ms"]);
}

#[test]
fn request_with_another_key_needs_no_address() {
    let log = table("x-api-key,ip", [(0, "abc,"), (1, ",")]);
    assert_eq!(counts(&report(&keyed(r#"{ or = ["header:x-api-key", "ip"] }"#), log, &[])), [1, 0, 1]);
}
