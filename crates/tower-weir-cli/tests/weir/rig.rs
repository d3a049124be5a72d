//! Policies and logs from a few lines of text.

use std::fs;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tempfile::TempDir;

/// Three requests a minute for each address.
pub(crate) const BY_ADDRESS: &str =
    r#"rate_limit = { key = "ip", quotas = { algorithm = "exact", count = 3, per = "1m" } }"#;

/// A directory with `policy.toml`, whose stack `api` has the given lines.
pub(crate) struct Desk(pub(crate) TempDir);

pub(crate) struct Run {
    pub(crate) succeeded: bool,
    pub(crate) out: String,
    pub(crate) error: String,
}

impl Desk {
    pub(crate) fn new(stack: &str) -> Self {
        Self(TempDir::new().unwrap()).with("policy.toml", format!("version = 1\n[stacks.api]\n{stack}\n"))
    }

    pub(crate) fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    /// Standard input is the file `log`, if there is one.
    pub(crate) fn weir(&self, arguments: &[&str]) -> Run {
        let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
        if let Ok(log) = fs::File::open(self.0.path().join("log")) {
            command.stdin(log);
        }
        let output = command.args(arguments).current_dir(&self.0).output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!error.contains("panicked"), "{error}");
        Run { succeeded: output.status.success(), out, error }
    }

    pub(crate) fn replay(&self, arguments: &[&str]) -> Run {
        self.weir(&[&["replay", "policy.toml"], arguments].concat())
    }

    pub(crate) fn report(&self, arguments: &[&str]) -> Value {
        let run = self.replay(&[arguments, &["--json"]].concat());
        assert!(run.succeeded && run.error.is_empty(), "{}", run.error);
        serde_json::from_str(&run.out).unwrap()
    }
}

pub(crate) fn report(stack: &str, log: impl AsRef<[u8]>, arguments: &[&str]) -> Value {
    Desk::new(stack).with("log", log).report(&[&["log"], arguments].concat())
}

pub(crate) fn error(stack: &str, log: impl AsRef<[u8]>, arguments: &[&str]) -> String {
    let run = Desk::new(stack).with("log", log).replay(&[&["log"], arguments].concat());
    assert!(!run.succeeded && run.out.is_empty(), "{}", run.out);
    run.error
}

/// The requests, the refusals and the unreadable lines.
pub(crate) fn counts(report: &Value) -> [u64; 3] {
    let [requests, admitted, refused, unreadable] =
        ["requests", "admitted", "refused", "unreadable_lines"].map(|name| report[name].as_u64().unwrap());
    assert_eq!(admitted + refused, requests);
    [requests, refused, unreadable]
}

pub(crate) fn after(millis: u64) -> Timestamp {
    "2031-03-14T09:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_millis(millis as i64)
}

pub(crate) fn combined(address: &str, second: u64) -> String {
    let time = after(1000 * second).strftime("%d/%b/%Y:%H:%M:%S +0000").to_string();
    format!("{address} - - [{time}] \"GET /phones?page=2 HTTP/1.1\" 200 512 \"-\" \"curl/8.5\"\n")
}

/// CSV whose first column is the time, here in milliseconds from the start.
pub(crate) fn table(columns: &str, rows: impl IntoIterator<Item = (u64, impl ToString)>) -> String {
    let rows = rows.into_iter().map(|(millis, rest)| format!("{:.3},{}\n", after(millis), rest.to_string()));
    format!("time,{columns}\n{}", rows.collect::<String>())
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}
