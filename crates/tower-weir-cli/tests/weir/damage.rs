//! Lines and files that cannot be read.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use crate::rig::{BY_ADDRESS, Desk, assert_has, combined, counts, error, report};

fn unreadable_lines(report: &Value) -> Vec<u64> {
    report["unreadable"].as_array().unwrap().iter().map(|line| line["line"].as_u64().unwrap()).collect()
}

#[test]
fn bad_line_anywhere_is_counted_under_its_number_and_the_rest_runs() {
    let line = combined("192.0.2.1", 0);
    let logs = [("", line.as_str()), ("", "{\"ts\":1.5,\"ip\":\"192.0.2.1\"}\n"), ("time,ip\n", "1.5,192.0.2.1\n")];
    let long = "x".repeat(300_000);
    let bad_date = line.replace("14/Mar", "31/Feb");
    let bad: [&[u8]; 8] = [
        b"Report of the time, and the date",
        &line.as_bytes()[..line.len() - 5],
        bad_date.trim_end().as_bytes(),
        b"{\"ts\":1.5,",
        br#"{"level":"info","ts":1.5,"logger":"tls","msg":"cleaning storage"}"#,
        b"1.5,\"never closed",
        b"\xff\x00\xfe",
        long.as_bytes(),
    ];
    for (header, good) in logs {
        for bad in bad {
            for place in [0, 3, 5] {
                let mut lines: Vec<Vec<u8>> =
                    [header].into_iter().chain([good; 5]).filter(|it| !it.is_empty()).map(Vec::from).collect();
                lines.insert(place, [bad, b"\n"].concat());
                let report = report(BY_ADDRESS, lines.concat(), &[]);
                assert_eq!(counts(&report), [5, 2, 1], "{report:#}");
                assert_eq!(unreadable_lines(&report), [place as u64 + 1]);
            }
        }
    }
}

#[test]
fn cause_of_each_bad_row_is_named() {
    let long = format!(
        "time,ip\n1.0,192.0.2.1\n2.0\n3.0,999.1.1.1\nsoon,192.0.2.1\n4.0,192.0.2.1,x\n5.0,\n{}",
        "x".repeat(300_000)
    );
    let run = Desk::new(BY_ADDRESS).with("log", long).replay(&["log"]);
    let causes = [
        "line 3: it has fewer columns",
        "line 4: its ip \"999.1.1.1\" is not an IP address",
        "line 5: its time \"soon\"",
        "line 6: it has more columns",
        "line 7: its ip is missing",
        "line 8: it is over the limit of 256 KiB",
    ];
    assert_has(run.out, &causes);
}

#[test]
fn only_the_first_bad_lines_are_listed_but_all_are_counted() {
    let report = report(BY_ADDRESS, "junk\n".repeat(2000) + &combined("192.0.2.1", 0), &[]);
    assert_eq!((counts(&report), unreadable_lines(&report).len()), ([1, 0, 2000], 50));
}

#[test]
fn archive_that_is_cut_short_gives_the_lines_that_it_has() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    (0..2000).for_each(|second| encoder.write_all(combined("192.0.2.1", 60 * second).as_bytes()).unwrap());
    let archive = encoder.finish().unwrap();
    let report = report(BY_ADDRESS, &archive[..archive.len() * 3 / 4], &[]);
    assert!(matches!(counts(&report), [1490..=1500, 0, 1]), "{report:#}");
    assert_has(&report["unreadable"], &["the rest of the file is lost"]);
}

#[test]
fn log_without_a_readable_line_names_what_was_expected() {
    for log in ["", "\n\n", "time,ip\n", "Dear diary\nit rained\n", "time,ip\nsoon,192.0.2.1\n", "{\"ts\":"] {
        assert_has(error(BY_ADDRESS, log, &[]), &["nginx", "JSON", "CSV"]);
    }
    assert_has(error(BY_ADDRESS, "[\n{\n\"ts\": 1.5\n}\n]", &[]), &["one object on each line"]);
    let desk = Desk::new(BY_ADDRESS);
    assert_has(desk.replay(&["absent.log"]).error, &["absent.log"]);
    assert_has(desk.replay(&["."]).error, &["directory"]);
}

#[test]
fn logs_with_random_damage_never_lose_a_line_or_crash() {
    let samples = [
        combined("192.0.2.1", 0).replace('\n', " rt=0.2 \"10.0.0.1\""),
        r#"{"ts":1.5,"duration":0.1,"request":{"client_ip":"::1","uri":"/a"}}"#.to_owned(),
        r#"h2 2031-03-14T09:00:00.000000Z lb 192.0.2.1:1 - 0.1 0.1 0.1 200 200 0 5 "GET http://a/b HTTP/2.0" "c""#
            .to_owned(),
    ];
    let stack = format!("{}\nconcurrency_limit.limit = 3", BY_ADDRESS.replace("\"ip\"", "[\"ip\", \"route\"]"));
    for (seed, sample) in (0..).zip(samples) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut damaged = || {
            let mut line = sample.clone().into_bytes();
            for _ in 0..random.usize(..4) {
                let at = random.usize(1..line.len());
                let junk =
                    random.choice([&b"\""[..], b"\\", b" ", b"[", b"]", b"://", b"=", b"\xff", b"-", b"1", b",", b""]);
                line.splice(at..(at + random.usize(..4)).min(line.len()), junk.unwrap().iter().copied());
            }
            [line, vec![b'\n']].concat()
        };
        let log: Vec<_> = (0..3000).flat_map(|_| damaged()).collect();
        let [requests, _, unreadable] = counts(&report(&stack, log, &[]));
        assert!(requests + unreadable == 3000 && requests > 750, "seed {seed}: {requests} and {unreadable}");
    }
}
