//! A mistake is reported with its line, its cause and the nearest valid name.

use tower_weir_policy::Policy;

use crate::rig::{SAMPLE, api, daily, describe, names};

#[track_caller]
fn assert_refused(text: &str, line: usize, parts: &[&str]) {
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let error = names().load(&text).expect_err(&text);
        let message = error.to_string();
        assert!(message.starts_with(&format!("line {line}: ")) && error.line() == Some(line), "{message}\n{text}");
        assert!(parts.iter().all(|part| message.contains(part)), "{message}\n{text}");
    }
}

#[test]
fn slips_in_the_sample_are_found() {
    let slips: &[(&str, &str, usize, &[&str])] = &[
        ("version = 1", "version = 2", 1, &["version is 2", "the only version is 1"]),
        ("version = 1", "version = 2\nnovelty = true", 1, &["version is 2"]),
        ("version = 1", "version = '1'", 1, &["without quotes"]),
        ("version = 1", "verison = 1", 1, &[r#"nearest is "version""#]),
        ("version = 1", "", 1, &["lacks version"]),
        ("trusted_proxies", "trusted_proxy", 2, &[r#"nearest is "trusted_proxies""#]),
        ("10.0.0.0/8", "10.0.0.0/88", 2, &["10.0.0.0/88", "a range like"]),
        ("buy.rate_limit", "buy.ratelimit", 4, &[r#"nearest is "rate_limit""#]),
        ("\"buyer\"", "'b\"'", 5, &["printable ASCII"]),
        ("header:x-user-id", "heder:x-user-id", 6, &[r#"nearest is "header:x-user-id""#]),
        ("header:x-user-id", "x-user-id", 6, &[r#"nearest is "header:x-user-id""#]),
        ("header:x-user-id", "usr", 6, &[r#"nearest is "user""#]),
        ("header:x-user-id", "header:x user", 6, &["a header's name"]),
        ("quotas", "quota", 7, &[r#"unknown key "quota""#, r#"nearest is "quotas""#]),
        ("exact", "exakt", 8, &[r#"nearest is "exact""#]),
        ("fixed_window", "fixed", 9, &[r#"nearest is "fixed_window""#]),
        ("count = 2", "cuont = 2", 8, &[r#"nearest is "count""#]),
        ("count = 2", "count = -2", 8, &["count is -2", "0 or more"]),
        ("count = 2", "count = 2.5", 8, &["a whole number"]),
        ("count = 2", "count = 2, burst = 9", 8, &[r#""exact" takes no burst"#]),
        ("\"5s\"", "5", 8, &["per is 5", "no unit"]),
        ("\"5s\"", "'5'", 8, &["no unit"]),
        ("\"5s\"", "'0'", 8, &["no unit"]),
        ("\"5s\"", "'1m 5'", 8, &["no unit"]),
        ("\"5s\"", "5s", 8, &["not valid TOML"]),
        ("\"5s\"", "“5s”", 8, &["curly quotes"]),
        ("limit = 64", "limit\u{a0}= 64", 13, &["non-breaking space"]),
        ("version = 1", "```toml", 1, &[r#"the line is "```toml""#]),
        ("5s", "5 secnds", 8, &[r#"nearest is "seconds""#]),
        ("5s", "5M", 8, &["minutes or months"]),
        ("5s", "2millisecondec", 8, &["unit is unknown"]),
        ("5s", "1 .5s", 8, &["a number and a unit"]),
        ("5s", "1. 5s", 8, &["a number and a unit"]),
        ("5s", "-5s", 8, &["a number and a unit"]),
        ("5s", "99999999999999999999 days", 8, &["too long"]),
        ("5s", "18446744073709551615s 999999999ns 1ns", 8, &["too long"]),
        ("1d", "0d", 9, &["has no period"]),
        ("[stacks.buy.concurrency_limit]", "[[stacks.buy.concurrency_limit]]", 12, &["at most one"]),
        ("limit = 64", "", 12, &["limit is missing"]),
        ("limit = 64", "limt = 64", 13, &[r#"nearest is "limit""#]),
        ("limit = 64", "limit = '64'", 13, &["without quotes", "adaptive"]),
        ("limit = 64", "limit = 64\nlimit = 8", 14, &["duplicate"]),
        ("shadow", "shadwo", 14, &[r#"nearest is "shadow""#]),
    ];
    for (right, wrong, line, parts) in slips {
        assert_refused(&SAMPLE.replacen(right, wrong, 1), *line, parts);
    }
}

#[test]
fn builders_errors_get_the_line_of_their_setting() {
    let breaker = "[stacks.api.circuit_breaker]\ncount_window = 5";
    assert_refused(&api(&format!("{breaker}\nminimum_calls = 10")), 5, &["above the window of 5 calls"]);
    assert_refused(&api(&format!("{breaker}\nfailure_rate = 50")), 5, &["as 0.5 for half"]);
    assert_refused(&api(&format!("{breaker}\nfailure_rate = nan")), 5, &["not a share"]);
    assert_refused(&api(&format!("{breaker}\ntime_window = '5s'")), 5, &["keep one"]);
    assert_refused(&api("\nconcurrency_limit.adaptive = { min = 9, max = 3 }"), 4, &["min 9"]);
    assert_refused(&api("[stacks.api.concurrency_limit]\nlimit = 1\nadaptive = {}"), 4, &["keep one"]);

    let limit = format!("[[stacks.api.rate_limit]]\n{}", daily(1));
    let bucket = "plan.pro = [\n{ algorithm = 'token_bucket', count = 1, per = '1s' }]";
    assert_refused(&api(&format!("{limit}\nplan_fn = 'tier'\nstore = 'shelf'\n{bucket}")), 8, &["is a bucket"]);
    assert_refused(&api(&format!("{limit}\nlockout = '1m'\nprepay = 100")), 6, &["prepay", "during a lockout"]);
    assert_refused(&api(&format!("{limit}\n[[stacks.api.rate_limit]]\nname = 'second'")), 5, &["lacks quotas"]);
}

#[test]
fn a_file_that_ends_too_soon_is_refused_on_its_last_line() {
    for unfinished in ["degrade.pressure = ['dial',", "degrade = { name = 'a',", "degrade.name = '''a"] {
        assert_refused(&api(&format!("{unfinished}\n")), 3, &["not valid TOML", unfinished]);
    }
}

#[test]
fn unregistered_name_says_how_to_register_it() {
    assert_refused(&api("degrade.fallback = 'emty'"), 3, &["PolicyBuilder::fallback", r#"nearest is "empty""#]);
    assert_refused(&api(&format!("rate_limit = {{ store = 'shelve', {} }}", daily(1))), 3, &[r#"nearest is "shelf""#]);
    let error = Policy::builder().load(&api("degrade.fallback = 'empty'")).unwrap_err();
    assert!(error.to_string().contains("none to choose from"), "{error}");
}

#[test]
fn layers_cannot_share_a_name() {
    let limit = |stack, name| format!("[[stacks.{stack}.rate_limit]]\n{name}\n{}\n", daily(1));
    assert_refused(&api(&(limit("api", "") + &limit("api", ""))), 6, &["api.rate_limit", "a name of its own"]);
    assert_refused(&api(&(limit("api", "name = 'a'") + &limit("web", "name = 'a'"))), 7, &[r#"the stack "api""#]);
    assert_refused(&api("[stacks.'a.b']"), 3, &["cannot be named"]);
}

#[test]
fn unknown_stack_names_the_nearest() {
    let error = Policy::builder().load(SAMPLE).unwrap().stack("bye").unwrap_err();
    assert_eq!(error.to_string(), r#"the policy has no stack "bye"; the nearest is "buy""#);
}

#[test]
fn hostile_text_stays_short_and_on_one_line() {
    let key = format!(r#"degrade."\n\u001b{}" = 1"#, "x".repeat(500_000));
    let message = describe(api(&key)).unwrap_err().to_string();
    assert!(message.len() < 400 && !message.contains(char::is_control), "{message}");
}

#[test]
fn any_value_in_any_place_is_read_or_refused_on_a_line() {
    let values = ["0", "-1", "9223372036854775807", "inf", "''", "'0s'", "'500000000000 years'", "[]", "[[]]", "{}"];
    for table in include_str!("version_1.toml").split("\n\n") {
        let settings = table.lines().filter(|line| !line.starts_with(' ') && !line.ends_with('['));
        for (line, key) in settings.filter_map(|line| Some((line, line.split_once(" = ")?.0))) {
            for value in values {
                let changed = table.replace(&format!("\n{line}"), &format!("\n{key} = {value}"));
                // A pressure in another table is out of reach here.
                let changed = changed.replace(r#""all", "calls", "other.circuit_breaker", "#, "");
                let text =
                    if table.starts_with('#') { changed + "\n[stacks.a]" } else { format!("version = 1\n{changed}") };
                assert!(names().load(&text).err().is_none_or(|error| error.line().is_some()), "{text}");
            }
        }
    }
}

#[test]
fn guess_at_the_shape_of_a_setting_is_shown_the_right_one() {
    const RATE: &str = r#"rate = { count = 500, per = "1s" }"#;
    const QUEUE: &str = r#"queue = { capacity = 256, max_wait = "200ms" }"#;
    for (table, guess, shown) in [
        ("leaky_queue", "rate = '500/s'", RATE),
        ("leaky_queue", "rate = [500, '1s']", RATE),
        ("leaky_queue", "per = '1s'", RATE),
        ("concurrency_limit", "queue = 256", QUEUE),
        ("concurrency_limit", "max_wait = '1s'", QUEUE),
        ("concurrency_limit", "adaptive = true", r#"limit = "adaptive""#),
        ("concurrency_limit", "max = 100", "adaptive = { "),
        ("concurrency_limit", "limit = { min = 1, max = 100 }", "adaptive = { "),
        ("priority_shed", "guarantee = 0.1\npressure = 'dial'", "guarantee = { low = 0.05 }"),
        ("priority_shed", "guarantee = { priority = 'low' }\npressure = 'dial'", "guarantee = { low = 0.05 }"),
        ("rate_limit", "count = 5", "quotas = [{ algorithm"),
        ("rate_limit", "quotas = ['5/s']", "quotas = [{ algorithm"),
        ("rate_limit", &format!("plan = 'pro'\n{}", daily(1)), "plan = { pro = ["),
    ] {
        assert_refused(&api(&format!("[stacks.api.{table}]\n{guess}")), 4, &[shown]);
    }
}

#[test]
fn digits_that_stand_apart_are_not_read_as_one_number() {
    assert_refused(&SAMPLE.replace("5s", "1 30s"), 8, &["a number and a unit"]);
}
