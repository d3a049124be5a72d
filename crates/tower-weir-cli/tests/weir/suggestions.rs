//! The quotas that a replay suggests.

use serde_json::{Value, json};

use crate::rig::{report, table};

fn stack(quotas: &str) -> String {
    format!("[[stacks.api.rate_limit]]\nkey = \"user\"\nquotas = [{quotas}]")
}

/// A thousand callers, of whom a few are far busier than the rest.
fn crowd(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut requests = Vec::new();
    for user in 0..1000 {
        let (count, start, span) =
            ((random.f64() + 0.002).powf(-0.8) as u64, random.u64(..7_200_000), random.u64(1000..90_000));
        requests.extend((0..count.max(1)).map(|turn| (start + random.u64(..span) / 200 * 200 + turn, user)));
    }
    table("user", requests)
}

fn quotas(suggestion: &Value) -> Vec<&str> {
    suggestion["quotas"].as_array().unwrap().iter().map(|quota| quota["toml"].as_str().unwrap()).collect()
}

fn touched(quotas: &str, log: &str) -> u64 {
    report(&stack(quotas), log, &[])["callers"]["touched"].as_u64().unwrap()
}

#[test]
fn suggestion_is_the_least_count_that_spares_its_share_under_every_algorithm() {
    let algorithms = [
        r#""exact", per = "10s""#,
        r#""fixed_window", per = "1m""#,
        r#""sliding_window", per = "30s", slots = 3"#,
        r#""calendar_window", unit = "hour", utc_offset_minutes = 30"#,
        r#""token_bucket", per = "1m""#,
        r#""smooth", per = "1m""#,
        r#""warming_up", per = "1s", warm_up = "5s""#,
    ];
    for (seed, algorithm) in (0..).zip(algorithms) {
        let log = crowd(seed);
        let report = report(&stack(&format!("{{ count = 4, algorithm = {algorithm} }}")), &log, &[]);
        for (suggestion, allowed) in
            [(0, 10), (1, 1)].map(|(place, allowed)| (&report["layers"][0]["suggestions"][place], allowed))
        {
            let (quota, count) = (quotas(suggestion)[0], suggestion["quotas"][0]["count"].as_u64().unwrap());
            assert_eq!(touched(quota, &log), suggestion["touched"], "{suggestion}");
            assert!(suggestion["touched"].as_u64() <= Some(allowed), "{suggestion}");
            let tighter = quota.replace(&format!("count = {count},"), &format!("count = {},", count - 1));
            assert!(touched(&tighter, &log) > allowed, "{suggestion}");
        }
    }
}

#[test]
fn several_quotas_and_a_burst_spare_the_share_together() {
    let log = crowd(9);
    let given = r#"{ algorithm = "token_bucket", count = 2, per = "1s", burst = 6 }, { algorithm = "exact", count = 9, per = "1h" }"#;
    let report = report(&stack(given), &log, &[]);
    let suggestion = &report["layers"][0]["suggestions"][0];
    let count = suggestion["quotas"][0]["count"].as_u64().unwrap();
    assert!(quotas(suggestion)[0].contains(&format!("burst = {} ", 3 * count)), "{suggestion}");
    assert!((5..=10).contains(&touched(&quotas(suggestion).join(", "), &log)), "{suggestion}");
}

#[test]
fn callers_with_their_own_quotas_do_not_raise_the_suggestion() {
    let own = r#"allow = "monitor"
        deny = "bot"
        quotas_for = { key = "partner", quotas = { algorithm = "exact", count = 99, per = "1m" } }"#;
    let users = ["monitor", "bot", "partner"].repeat(20).into_iter().chain(["ada"; 3]);
    let stack = format!("{}\n{own}", stack(r#"{ algorithm = "exact", count = 1, per = "1m" }"#));
    let suggestion = &report(&stack, table("user", (0..).zip(users)), &[])["layers"][0]["suggestions"][0];
    assert_eq!([&suggestion["quotas"][0]["count"], &suggestion["callers"]], [3, 1]);
}

#[test]
fn says_when_no_count_would_do() {
    let report = report(
        &stack(r#"{ algorithm = "smooth", count = 1, per = "1s", burst = 0 }"#),
        table("user", [(0, "ada"); 3]),
        &[],
    );
    assert_eq!(report["layers"][0]["suggestions"][0]["quotas"], json!(null));
}

#[test]
fn suggestion_leaves_room_for_estimates_until_they_are_settled() {
    for (seed, settling) in (0..).zip(["final_cost = \"metered\"", "metered = true"]) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut row = || format!("ada,{},{},{:.3}", random.u32(50..100), random.u32(1..70), 3.0 * random.f64());
        let log = table("user,guess,metered,duration", (0..300).map(|request| (400 * request, row())));
        for algorithm in ["exact", "token_bucket", "fixed_window"] {
            let replay = |count: u64| {
                let quota = format!("{{ algorithm = {algorithm:?}, count = {count}, per = \"10s\" }}");
                report(&format!("{}\ncost = \"guess\"\n{settling}", stack(&quota)), &log, &[])
            };
            let count = replay(10)["layers"][0]["suggestions"][0]["quotas"][0]["count"].as_u64().unwrap();
            assert!(replay(count)["refused"] == 0 && replay(count - 1)["refused"] != 0, "{algorithm}: {count}");
        }
    }
}
