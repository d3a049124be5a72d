//! What each layer does with a log's traffic.

use serde_json::json;

use crate::rig::{BY_ADDRESS, after, assert_has, combined, counts, report, table};

#[test]
fn exact_quota_refuses_what_a_plain_model_does() {
    for seed in 0..5 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (count, period) = (random.usize(1..20), random.u64(100..5000));
        let mut requests: Vec<_> = (0..2000).map(|_| (random.u64(..30_000), random.usize(..8))).collect();
        let log = table("user", requests.clone());
        requests.sort_unstable();
        let mut admitted = vec![Vec::new(); 8];
        for (at, user) in requests {
            if admitted[user].iter().filter(|earlier| *earlier + period > at).count() < count {
                admitted[user].push(at);
            }
        }
        let stack = format!(
            r#"rate_limit = {{ key = "user", quotas = {{ algorithm = "exact", count = {count}, per = "{period}ms" }} }}"#
        );
        assert_eq!(report(&stack, log, &[])["admitted"], admitted.concat().len(), "seed {seed}");
    }
}

#[test]
fn concurrency_limit_refuses_what_a_plain_model_does_with_calls_shorter_than_a_millisecond() {
    for seed in 0..5 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (limit, longest) = (random.usize(1..6), random.u64(300..9000));
        let (mut log, mut ends, mut refused, mut start) = ("time,duration_us\n".to_owned(), Vec::new(), 0, 0);
        for _ in 0..2000 {
            start += random.u64(1..longest / 3);
            let end = start + random.u64(1..longest);
            // A line is written when its request ends.
            log += &format!("{},{}\n", 1_900_000_000_000_000 + end, end - start);
            ends.retain(|end| *end > start);
            if ends.len() < limit { ends.push(end) } else { refused += 1 }
        }
        assert_eq!(
            counts(&report(&format!("concurrency_limit.limit = {limit}"), log, &[])),
            [2000, refused, 0],
            "seed {seed}"
        );
    }
}

#[test]
fn queue_holds_requests_until_their_wait_is_too_long() {
    let stack = r#"concurrency_limit = { limit = 1, order = "arrival", queue = { capacity = 9, max_wait = "250ms" } }"#;
    let log = table("duration", [(0, 0.1); 5].into_iter().chain([(5000, 0.1)]));
    let layer = &report(stack, log, &[])["layers"][0];
    assert_eq!((&layer["refused"], &layer["reasons"]), (&json!(2), &json!({ "wait_too_long": 2 })));

    let stack = r#"leaky_queue = { rate = { count = 1, per = "1h" }, capacity = 3, max_wait = "1d" }"#;
    let layer = &report(stack, table("ip", [(0, "::1"); 6]), &[])["layers"][0];
    assert_eq!([&layer["refused"], &layer["waited"]], [2, 3]);
    assert_eq!(layer["mean_wait_seconds"].as_f64().unwrap().round(), 7200.0);
}

#[test]
fn calendar_quota_turns_over_at_the_logs_own_midnight() {
    let stack =
        r#"rate_limit.quotas = { algorithm = "calendar_window", count = 2, unit = "day", utc_offset_minutes = 60 }"#;
    let midnight = 14 * 3_600_000;
    let log = table("x", [-4, -3, -2, -1, 0, 1, 2].map(|second: i64| ((midnight + 1000 * second) as u64, 0)));
    let report = report(stack, log, &[]);
    assert_eq!(counts(&report), [7, 3, 0]);
    assert_eq!(report["layers"][0]["first_refusal"], after(midnight as u64 - 2000).to_string());
}

#[test]
fn steady_traffic_in_whole_seconds_is_not_taken_for_bursts() {
    let stack =
        BY_ADDRESS.replace(r#""exact", count = 3, per = "1m""#, r#""token_bucket", count = 10, per = "1s", burst = 1"#);
    let log: String = (0..30)
        .map(|second| {
            combined("192.0.2.1", second).repeat(8) + &combined("192.0.2.2", second).repeat(second as usize % 2)
        })
        .collect();
    assert_eq!(counts(&report(&stack, log, &[])), [255, 0, 0]);
}

#[test]
fn breaker_opens_on_the_logged_statuses_and_times_out_slow_calls() {
    let log = table("status,duration", (0..30).map(|call| (100 * call, "500,0.01")));
    assert_eq!(
        report("circuit_breaker.consecutive_failures = 5", log, &[])["layers"][0]["reasons"],
        json!({ "circuit_open": 25 })
    );
    let log = table("duration", [(0, 0.5), (9000, 3.0)]);
    assert_eq!(report("circuit_breaker.timeout = \"1s\"", log, &[])["layers"][0]["reasons"], json!({ "timed_out": 1 }));
}

#[test]
fn shedder_spares_the_priority_that_a_column_gives() {
    let stack = "priority_shed = { classify = \"tier\", key = \"user\" }\n\
                 concurrency_limit = { limit = 4, queue = { capacity = 200, max_wait = \"400ms\" } }";
    let row = |request: u64| {
        if request.is_multiple_of(10) { "vip,High,0.1".to_owned() } else { format!("{request},low,0.1") }
    };
    let log = table("user,tier,duration", (0..3000).map(|request| (5 * request, row(request))));
    let report = report(stack, &log, &[]);
    assert!(report["layers"][0]["refused"].as_u64() > Some(1500), "{report:#}");
    assert!(!report.to_string().contains("vip"), "{report:#}");
    assert_eq!(report, crate::rig::report(stack, &log, &[]));
}

#[test]
fn each_layer_counts_only_what_reached_it_and_a_shadow_refuses_nobody() {
    let limit = |name: &str, count: u32, enforcement: &str| {
        let quotas = format!(r#"{{ algorithm = "exact", count = {count}, per = "1m" }}"#);
        format!("[[stacks.api.rate_limit]]\nname = {name:?}\nenforcement = {enforcement:?}\nquotas = {quotas}\n")
    };
    let stack = limit("outer", 8, "enforce")
        + &limit("trial", 2, "shadow")
        + &limit("inner", 5, "enforce")
        + &limit("old", 1, "off");
    let report = report(&stack, combined("192.0.2.1", 0).repeat(10), &[]);
    let figures = |layer: usize| {
        ["requests", "refused", "would_refuse"].map(|name| report["layers"][layer][name].as_u64().unwrap())
    };
    assert_eq!([0, 1, 2, 3].map(figures), [[10, 2, 0], [8, 0, 6], [8, 3, 0], [5, 0, 0]]);
    assert_eq!([&report["refused"], &report["would_refuse"]], [5, 3]);
}

#[test]
fn layers_that_need_durations_say_that_they_were_not_rehearsed() {
    let stack = format!(
        "{BY_ADDRESS}\npriority_shed.classify = \"tier\"\nconcurrency_limit.limit = 1\ndegrade.time_budget = \"1s\""
    );
    let report = report(&stack, combined("192.0.2.1", 0).repeat(5), &[]);
    let rehearsed: Vec<_> = report["layers"].as_array().unwrap().iter().map(|layer| &layer["rehearsed"]).collect();
    assert_eq!((counts(&report), json!(rehearsed)), ([5, 2, 0], json!([false, true, false, false])));
    assert_has(
        &report["notes"],
        &["could not rehearse api.degrade, api.priority_shed, api.concurrency_limit", "would retry"],
    );
}

#[test]
fn spreading_depends_neither_on_further_layers_nor_on_a_finer_log_beside_it() {
    let limit = |key: &str, count: u32| {
        format!(
            "[[stacks.api.rate_limit]]\nkey = {key:?}\nquotas = {{ algorithm = \"smooth\", count = {count}, per = \"1s\", burst = 0 }}\n"
        )
    };
    let coarse: String =
        (0..200).map(|it| combined("192.0.2.1", it / 2).replace("phones", &format!("{}", it % 7))).collect();
    let fine = |millis: u64| format!("{}\n", json!({ "ts": after(millis), "ip": "192.0.2.2", "path": "/fine" }));
    let log = coarse + &[10_400, 10_800, 11_150, 11_200].map(fine).concat();
    let report = report(&(limit("ip", 3) + &limit("route", 1_000_000)), log, &[]);
    assert_eq!(report["layers"][0]["most_refused"], json!([{ "key": "192.0.2.2", "refused": 1, "requests": 4 }]));
    assert_eq!(report["layers"][0]["first_refusal"], after(11_200).to_string());
}

#[test]
fn degrade_gives_up_on_slow_calls_which_frees_their_slots() {
    for answer in ["fallback = \"empty\"", "last_good = \"1m\""] {
        let stack = format!("degrade = {{ time_budget = \"1s\", {answer} }}\nconcurrency_limit.limit = 1");
        let log = table("duration,status", [(0, "5,200"), (2000, "5,200"), (4000, "0.1,500")])
            .replace("time,", "start_time,");
        let report = report(&stack, log, &[]);
        assert_eq!((counts(&report), &report["layers"][0]["reasons"]), ([3, 2, 0], &json!({ "timed_out": 2 })));
        assert_eq!([&report["layers"][1]["requests"], &report["layers"][1]["refused"]], [3, 0]);
    }
}
