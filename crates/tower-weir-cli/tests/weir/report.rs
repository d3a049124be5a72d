//! The report in a terminal and as a page.

use std::fs;

use serde_json::json;

use crate::rig::{BY_ADDRESS, Desk, assert_has, table};

#[test]
fn sample_gives_the_report_that_the_manual_shows() {
    let in_crate = |path: &str| format!("{}/{path}", env!("CARGO_MANIFEST_DIR"));
    let run = Desk::new("").weir(&["replay", &in_crate("sample/policy.toml"), &in_crate("sample/access.log")]);
    let manual = fs::read_to_string(in_crate("../../docs/replay.md")).unwrap();
    let shown = manual.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(shown.lines().count() > 10);
    assert_has(run.out, &shown.lines().filter(|line| line.trim() != "...").collect::<Vec<_>>());
}

#[test]
fn text_from_a_log_stays_text_in_the_terminal_and_the_page() {
    const HOSTILE: &str = "<script>alert(1)</script>\u{1b}[2J\u{9b}\u{202e}\"'&";
    let line = format!("{}\n", json!({ "ts": 1.5, "user": HOSTILE, HOSTILE: 1 }));
    let stack = format!("{}\nconcurrency_limit.limit = 1", BY_ADDRESS.replace("\"ip\"", "\"user\""));
    let desk = Desk::new(&stack).with("log", line.repeat(5) + HOSTILE);
    let [text, json] =
        [["log", "--html", "page"], ["log", "--json", "--"]].map(|arguments| desk.replay(&arguments).out);
    let page = fs::read_to_string(desk.0.path().join("page")).unwrap();
    for shown in [&text, &json, &page, &desk.replay(&["log", "--field", "user=absent"]).error] {
        assert!(shown.contains("alert(1)") && !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{shown}");
    }
    assert_has(&page, &["&lt;script&gt;alert(1)", "<svg", "would retry"]);
    assert!(["<script", "src=", "href=", "url("].iter().all(|outside| !page.contains(outside)), "{page}");
}

#[test]
fn bearer_token_is_never_shown() {
    let log = table(
        "authorization",
        [(0, "Bearer s3cret"), (1, "s3cret"), (2, "bearer  s3cret"), (3, "s3cret"), (4, "s3cret,x")],
    );
    let desk = Desk::new(&BY_ADDRESS.replace("\"ip\"", "\"bearer\"")).with("log", log + "s3cret,5.0\n");
    let (report, desk) = (desk.report(&["log"]), desk.with("bare", "1800000000,Bearer s3cret\n"));
    assert!(!desk.replay(&["bare"]).error.contains("s3cret"));
    assert_eq!([&report["refused"], &report["unreadable_lines"]], [1, 2]);
    assert!(!report.to_string().contains("s3cret"), "{report}");
}

#[test]
fn page_never_overwrites_an_input_and_its_failure_loses_no_report() {
    let log = table("ip", [(0, "::1")]);
    let desk = Desk::new(BY_ADDRESS).with("log", &log);
    assert_has(desk.replay(&["--html", "log", "-"]).error, &["overwrite"]);
    assert_eq!(fs::read_to_string(desk.0.path().join("log")).unwrap(), log);

    let run = desk.replay(&["log", "--html", "absent/page.html"]);
    assert!(!run.succeeded && run.out.contains("Admitted") && run.error.contains("absent/page.html"));
}
