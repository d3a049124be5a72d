//! serde and the policy file read a quota alike.

use std::time::Duration;

use serde_json::{Value, json};
use tower_weir::rate_limit::CalendarUnit;
use tower_weir::{AnyLayer, Quota};
use weir_tests::SECOND;

use crate::rig::{api, names};

fn by_policy(quota: &Value) -> Option<Quota> {
    let fields: Vec<_> = quota.as_object().unwrap().iter().map(|(key, value)| format!("{key} = {value}")).collect();
    let policy = names().load(&api(&format!("rate_limit = {{ quotas = [{{ {} }}] }}", fields.join(", ")))).ok()?;
    let (_, AnyLayer::RateLimit(layer)) = policy.layers().remove(0) else { panic!("not a rate limit") };
    Some(layer.limiter().quotas()[0])
}

fn agree(quota: &Value) -> bool {
    let by_serde = serde_json::from_value::<Quota>(quota.clone()).ok();
    assert_eq!(by_serde, by_policy(quota), "{quota}");
    by_serde.is_some()
}

#[test]
fn both_take_the_same_fields() {
    let algorithms =
        ["exact", "fixed_window", "calendar_window", "sliding_window", "TokenBucket", "smooth", "warming-up", "leaky"];
    let options = [
        ("per", json!("1m")),
        ("unit", json!("Week")),
        ("utc_offset_minutes", json!(-300)),
        ("slots", json!(6)),
        ("burst", json!(4)),
        ("warm_up", json!("10s")),
        ("cold_factor", json!(2)),
        ("colour", json!("red")),
    ];
    let mut read = 0;
    for (algorithm, chosen) in algorithms.into_iter().flat_map(|name| (0..256).map(move |chosen| (name, chosen))) {
        let mut quota = json!({ "algorithm": algorithm, "count": 9 });
        for (_, (key, value)) in options.iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1) {
            quota[key] = value.clone();
        }
        read += usize::from(agree(&quota));
    }
    assert_eq!(read, 12);
}

#[test]
fn both_read_the_same_times() {
    let good = ["5s", "1.5 hours", "1m 30s", "2 Days", "200 milliseconds", "3µs", "1 microsecond", "1week", "7ns"];
    let bad =
        ["", "5", "0", "0s", "1M", "1 30s", "-1s", "s", "5 parsecs", "0.1ns", "18446744073709551615s 1000000000ns"];
    for (times, expected) in [(&good[..], true), (&bad, false)] {
        for time in times {
            assert_eq!(agree(&json!({ "algorithm": "exact", "count": 1, "per": time })), expected, "{time}");
        }
    }
}

#[test]
fn what_is_written_is_read_back_by_both() {
    let quotas = [
        Quota::exact(0, Duration::from_millis(1500)),
        Quota::fixed_window(u64::MAX >> 1, 86_400 * SECOND),
        Quota::calendar_window(5, CalendarUnit::Month).utc_offset_minutes(60),
        Quota::sliding_window(5, 90 * SECOND, 3),
        Quota::token_bucket(5, SECOND).burst(5),
        Quota::smooth(5, 3600 * SECOND),
        Quota::warming_up(5, SECOND, Duration::ZERO).cold_factor(2.5),
    ];
    for quota in quotas {
        let written = serde_json::to_value(quota).unwrap();
        assert_eq!((agree(&written), by_policy(&written)), (true, Some(quota)));
    }
    let longest = Quota::exact(1, Duration::MAX);
    assert_eq!(serde_json::from_value::<Quota>(serde_json::to_value(longest).unwrap()).unwrap(), longest);
    let written = serde_json::to_string(&Quota::token_bucket(100, 60 * SECOND).burst(20)).unwrap();
    assert_eq!(written, r#"{"algorithm":"token_bucket","count":100,"per":"1m","burst":20}"#);
}

#[test]
fn error_names_the_mend() {
    let error = serde_json::from_str::<Quota>(r#"{"algorithm":"sliding_window","count":5,"per":"1s","slots":0}"#);
    assert!(error.unwrap_err().to_string().starts_with("a quota (5 in 1s) has 0 slots; give 1 to 10000"));
}
