//! What version 1 files mean, however they are saved.

use std::time::Duration;

use tower::Layer;
use tower_weir::rate_limit::CalendarUnit;
use tower_weir::{AnyLayer, Enforcement, Quota};
use tower_weir_policy::Policy;
use weir_tests::{Backend, MILLISECOND, SECOND};

use crate::rig::{SAMPLE, api, daily, describe, layer, layer_names, names, passes, serve};

const VERSION_1: &str = include_str!("version_1.toml");

#[tokio::test(start_paused = true)]
async fn sample_needs_nothing_registered() {
    let policy = Policy::builder().load(SAMPLE).unwrap();
    let service = policy.stack("buy").unwrap().layer(Backend::default());
    assert_eq!(passes(&service, &[("x-user-id", "ada")]).await, 2);
    assert_eq!(passes(&service, &[("x-user-id", "bo")]).await, 2);
    let workers = layer(&policy, "buy.concurrency_limit");
    assert_eq!((workers.enforcement(), workers.stats().limit), (Enforcement::Shadow, Some(64)));
}

#[test]
fn every_key_of_version_1_is_read_and_described_without_a_runtime() {
    assert_eq!(describe(VERSION_1).unwrap(), include_str!("version_1.txt"));
}

#[test]
fn settings_of_version_1_reach_the_layers_also_on_a_reload() {
    let policy = names().load(VERSION_1).unwrap();
    policy.reload(VERSION_1).unwrap();
    let AnyLayer::RateLimit(calls) = layer(&policy, "calls") else { panic!() };
    let quotas = [
        Quota::exact(1, SECOND),
        Quota::fixed_window(2, 60 * SECOND),
        Quota::calendar_window(3, CalendarUnit::Month).utc_offset_minutes(-300),
        Quota::sliding_window(4, 3600 * SECOND, 60),
        Quota::token_bucket(5, 86_400 * SECOND).burst(50),
        Quota::smooth(6, 500 * MILLISECOND).burst(60),
        Quota::warming_up(7, 2 * SECOND, 30 * SECOND).cold_factor(2.5),
    ];
    assert_eq!(calls.limiter().quotas(), quotas);
    assert_eq!(calls.limiter().plan("pro").unwrap().quotas(), [Quota::calendar_window(8, CalendarUnit::Day)]);

    let AnyLayer::LeakyQueue(pace) = layer(&policy, "pace") else { panic!() };
    assert_eq!((pace.rate(), pace.capacity(), pace.max_wait()), ((500, SECOND), 18, 12 * SECOND));
    let AnyLayer::ConcurrencyLimit(workers) = layer(&policy, "workers") else { panic!() };
    assert_eq!((workers.queue(), workers.limit_per_key()), ((23, 200 * MILLISECOND), Some(2)));
    let AnyLayer::ConcurrencyLimit(adaptive) = layer(&policy, "other.concurrency_limit") else { panic!() };
    assert_eq!((adaptive.is_adaptive(), adaptive.stats().limit), (true, Some(25)));
}

#[test]
fn manual_has_every_key() {
    let manual = include_str!("../../../docs/policy.md");
    let before_equals = VERSION_1.split(" = ").filter_map(|text| text.rsplit(['\n', ' ']).next()?.split('.').next());
    let missing: Vec<_> =
        before_equals.filter(|key| !key.is_empty() && !manual.contains(&format!("`{key}`"))).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn ways_of_saving_and_spelling_give_the_same_policy() {
    let expected = describe(SAMPLE).unwrap();
    for variant in [
        format!("\u{feff}{SAMPLE}"),
        format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")),
        SAMPLE.trim_end().to_owned(),
        SAMPLE.replace("exact", "EXACT").replace("fixed_window", "FixedWindow").replace("shadow", "Shadow"),
        SAMPLE.replace("fixed_window", "fixed-window"),
        SAMPLE.replace("header:x-user-id", "Header: X-User-ID"),
        SAMPLE.replace("[[stacks.buy.rate_limit]]", "[stacks.buy.rate_limit]"),
        SAMPLE.replace(r#"["10.0.0.0/8"]"#, "'10.0.0.0/8'").replace("1000", "1_000"),
    ] {
        assert_eq!(describe(&variant).unwrap(), expected, "{variant}");
    }
}

#[test]
fn durations_are_read_as_people_write_them() {
    let spellings: [(&[&str], Duration); 4] = [
        (&["5s", "5 s", "5 seconds", "5 Seconds", "5S", " 5 sec ", "5000ms", "5\u{a0}s"], 5 * SECOND),
        (&["90s", "1.5 minutes", "1m 30s", "1min30s"], 90 * SECOND),
        (&["200ms", "200 MS", "0.2s", "200 milliseconds", "200000 microseconds", "200000µs"], 200 * MILLISECOND),
        (&["1d", "1 day", "24 hours", "24H"], 86_400 * SECOND),
    ];
    for (texts, expected) in spellings {
        for text in texts {
            let (policy, _) = serve(&format!("leaky_queue.rate = {{ count = 1, per = '{text}' }}"));
            let AnyLayer::LeakyQueue(queue) = layer(&policy, "api.leaky_queue") else { panic!() };
            assert_eq!(queue.rate().1, expected, "{text}");
        }
    }
}

#[test]
fn layers_have_a_fixed_order_and_names_that_tell_stacks_apart() {
    let quotas = daily(1);
    let (policy, _) = serve(&format!(
        "concurrency_limit.limit = 'adaptive'
         leaky_queue.rate = {{ count = 1, per = '1s' }}
         circuit_breaker = {{}}
         priority_shed = {{}}
         rate_limit = [{{ key = ['header:X-User', 'route'], {quotas} }}, {{ {quotas} }}]
         degrade = {{}}
         [stacks.admin.circuit_breaker]"
    ));
    let expected = [
        "api.degrade",
        "api.rate_limit.x-user+route",
        "api.rate_limit",
        "api.priority_shed",
        "api.circuit_breaker",
        "api.leaky_queue",
        "api.concurrency_limit",
        "admin.circuit_breaker",
    ];
    assert_eq!(layer_names(&policy), expected);
    assert_eq!(policy.layers().last().unwrap().0, "admin");
}

#[tokio::test(start_paused = true)]
async fn stack_takes_16_rate_limits_and_no_more() {
    let limits = |count| -> String {
        (0..count)
            .map(|index| format!("[[stacks.api.rate_limit]]\nname = 'n{index}'\n{}\n", daily(20 - index)))
            .collect()
    };
    assert_eq!(passes(&serve(&limits(16)).1, &[]).await, 5);
    assert!(describe(api(&limits(17))).unwrap_err().to_string().contains("over 16 rate limits"));
}

#[test]
fn sample_cut_at_any_byte_is_applied_whole_or_changes_nothing() {
    let mut valid_cuts = 0;
    for end in 0..SAMPLE.len() {
        let policy = Policy::builder().load(SAMPLE).unwrap();
        let before = format!("{:?}", policy.layers());
        match policy.reload(&SAMPLE[..end]) {
            Ok(()) => {
                valid_cuts += 1;
                let fresh = Policy::builder().load(&SAMPLE[..end]).unwrap();
                assert_eq!(format!("{:?}", policy.layers()), format!("{:?}", fresh.layers()));
                assert!(end >= SAMPLE.find("\n]").unwrap() + 2, "{}", &SAMPLE[..end]);
            }
            Err(error) => {
                assert_eq!((policy.generation(), format!("{:?}", policy.layers())), (1, before));
                assert_eq!(policy.last_error(), Some(error));
            }
        }
    }
    assert!(valid_cuts > 0, "which is why a watched file must first stay the same");
}
