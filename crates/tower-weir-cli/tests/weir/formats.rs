//! The same traffic gives the same result, however it was written down.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use serde_json::json;

use crate::rig::{BY_ADDRESS, Desk, after, assert_has, combined, counts, error, report};

/// Addresses and seconds. Of the first caller's seven, two are refused.
const TRAFFIC: [(&str, u64); 9] = [
    ("192.0.2.1", 0),
    ("192.0.2.1", 1),
    ("2001:db8::7", 1),
    ("192.0.2.1", 2),
    ("192.0.2.1", 3),
    ("192.0.2.1", 50),
    ("192.0.2.2", 51),
    ("192.0.2.1", 70),
    ("192.0.2.1", 71),
];
const RIGHT: [u64; 3] = [9, 2, 0];

fn written(header: &str, line: impl Fn(&str, Timestamp) -> String) -> String {
    TRAFFIC.iter().fold(header.to_owned(), |log, (address, second)| log + &line(address, after(1000 * second)) + "\n")
}

fn clean() -> String {
    TRAFFIC.iter().map(|(address, second)| combined(address, *second)).collect()
}

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_right(log: impl AsRef<[u8]>) {
    let report = report(BY_ADDRESS, &log, &[]);
    assert_eq!(counts(&report), RIGHT, "{}\n{report:#}", String::from_utf8_lossy(log.as_ref()));
    assert_eq!(report["layers"][0]["most_refused"], json!([{ "key": "192.0.2.1", "refused": 2, "requests": 7 }]));
    assert_has(&report["last_request"], &["2031-03-14T09:01:1"]);
}

#[test]
fn access_logs_of_nginx_and_apache() {
    let tails = [
        "",
        r#" "-" "an \"agent\" [with] \\""#,
        r#" "https://shop.example/" "curl" "203.0.113.9, 10.0.0.1" 0.004 upstream=10.0.0.2:80"#,
        r#" "-" "curl" 1234 5678"#,
    ];
    for tail in tails {
        for (host, user) in [("", "-"), ("shop.example:443 ", "Ada Lovelace")] {
            for hours in [0, -8] {
                assert_right(written("", |address, time| {
                    let time = time.to_zoned_datetime(TimeZone::fixed(Offset::constant(hours)));
                    format!(
                        r#"{host}{address} - {user} [{}] "GET / HTTP/1.1" 200 -{tail}"#,
                        time.strftime("%d/%b/%Y:%T %z")
                    )
                }));
            }
        }
    }
    assert_right(clean().replace("GET /phones?page=2 HTTP/1.1", r"\x16\x03\x01"));
}

#[test]
fn logs_of_aws_load_balancers() {
    for (kind, end) in
        [("h2 ", r#" arn "Root=1" "shop.example" "-" 1 2031-01-01T00:00:00.000000Z "forward""#), ("", "")]
    {
        for times in ["0.001 0.020 0.000", "-1 -1 -1"] {
            assert_right(written("", |address, time| {
                let client = if address.contains(':') { format!("[{address}]") } else { address.to_owned() };
                let request = r#""GET https://shop.example:443/a?b HTTP/2.0" "curl" - -"#;
                format!("{kind}{time:.6} app/shop/1 {client}:5123 10.0.0.1:80 {times} 200 200 0 57 {request}{end}")
            }));
        }
    }
}

#[test]
fn json_lines_where_caddy_names_the_client_behind_a_proxy() {
    assert_right(written("", |address, time| {
        let request = json!({ "remote_ip": "10.0.0.1", "client_ip": address, "headers": { "Accept": ["*/*"] } });
        json!({ "level": "info", "ts": time.as_second() as f64 + 0.25, "msg": "handled request", "request": request, "duration": 0.01, "status": 200 }).to_string()
    }));
    assert_right(written("", |address, time| json!({ "@timestamp": time, "remote_addr": address }).to_string()));
    assert_right(written("", |address, time| {
        json!({ "level": "info", "ts": time, "msg": "hit", "client_ip": address }).to_string()
    }));
}

#[test]
fn csv_with_any_separator_case_and_quoting() {
    for separator in [",", ";", "\t", ", "] {
        for header in ["time,ip,note", "\"TIMESTAMP\",\"Client IP\",\"Note\"", "sep=,\nDate_Time,remote_addr,note"] {
            let header = format!("{header}\n").replace(",", separator).replace("sep=, ", "sep=,");
            assert_right(written(&header, |address, time| {
                format!("{time}{separator}{address}{separator}x\n{separator}")
            }));
        }
    }
    assert_right(written("Export,Date,14 March\n\ntime,ip\n", |address, time| format!("{time},{address}")));
    assert_right(written("note,ip,time\n", |address, time| format!("\"two\nlines, \"\"quoted\"\"\",{address},{time}")));
    assert_right(written("date,time,ip\n", |address, time| format!("{},{address}", time.strftime("%F,%H%M%S"))));
    assert_right(written("date;time;ip\n", |address, time| format!("{};{address}", time.strftime("%d.%m.%Y;%T"))));
}

#[test]
fn times_in_any_spelling() {
    let formats = [
        "%F %T",
        "%FT%T.1234567",
        "%Y/%m/%d %T",
        "%s",
        "%s000",
        "%s000000",
        "%s.5",
        "%m/%d/%Y %I:%M:%S %p",
        "%d/%m/%Y %T",
        "%a, %d %b %Y %T GMT",
        "%F %T UTC",
    ];
    for format in formats {
        assert_right(written("time;ip\n", |address, time| format!("{};{address}", time.strftime(format))));
    }
}

#[test]
fn date_that_reads_two_ways_stops_the_replay_until_its_format_is_given() {
    let log = "time,ip\n03/04/2031 09:00:00,192.0.2.1\n";
    assert_has(error(BY_ADDRESS, log, &[]), &["log, line 2", "03/04/2031", "--time-format"]);
    assert_eq!(report(BY_ADDRESS, log, &["--time-format", "%d/%m/%Y %T"])["first_request"], "2031-04-03T09:00:00Z");
    assert_has(error(BY_ADDRESS, "time,ip\n47921.375,192.0.2.1\n", &[]), &["spreadsheet"]);
    assert_eq!(counts(&report(BY_ADDRESS, "time,ip\n47921.375,192.0.2.1\n", &["--time-format", "%s%.f"])), [1, 0, 0]);
}

#[test]
fn files_as_they_are_saved_and_joined() {
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_right(format!("\u{feff}{}", clean().replace('\n', "\r\n")));
    assert_right(clean().trim_end());
    assert_right(clean().replace('\n', "\n\n\u{feff}"));
    assert_right(utf16(format!("\u{feff}{}", clean())));
    assert_right(clean().split_inclusive('\n').flat_map(gzipped).collect::<Vec<_>>());
    assert_right(written("", |address, time| format!("time,ip\n{time},{address}")));
    assert_right(written("", |address, time| match time.as_second() % 2 {
        0 => format!("time,ip\n{time},{address}"),
        _ => format!("IP;Time\n{address};{time}"),
    }));
}

#[test]
fn rotated_files_in_any_order_and_standard_input() {
    let log = clean();
    let lines: Vec<_> = log.split_inclusive('\n').rev().collect();
    let desk = Desk::new(BY_ADDRESS).with("log", lines[..4].concat()).with("log.2.gz", gzipped(&lines[4..].concat()));
    let desk = desk.with("log.1", "");
    for files in [["log", "log.1", "log.2.gz"], ["log.2.gz", "-", "log.1"]] {
        assert_eq!(counts(&desk.report(&files)), RIGHT);
    }
    assert_eq!(desk.report(&[])["requests"], 4);
}

#[test]
fn shuffled_log_that_is_too_long_to_sort_in_memory_gives_the_exact_count() {
    let mut seconds: Vec<u64> = (0..200_000).map(|request| request * 5).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut seconds);
    let log: String = seconds.iter().map(|second| format!("{},192.0.2.1\n", 1_900_000_000 + second)).collect();
    let report = report(BY_ADDRESS, format!("time,ip\n{log}"), &[]);
    assert_eq!(counts(&report), [200_000, 200_000 - 16_667 * 3, 0]);
    assert_eq!(report["layers"][0]["suggestions"][0]["quotas"][0]["count"], 12);
}

#[test]
fn hosts_that_apache_looked_up_are_callers_under_their_names() {
    let report = report(BY_ADDRESS, clean().replace("192.0.2.1", "crawler.example"), &[]);
    assert_eq!(report["layers"][0]["most_refused"], json!([{ "key": "crawler.example", "refused": 2, "requests": 7 }]));
}
