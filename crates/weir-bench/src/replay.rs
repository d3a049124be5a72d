//! `weir replay` on logs in the combined format, each run in a fresh process with one thread.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use jiff::Timestamp;
use serde::Deserialize;

use crate::Outcome;
use crate::addresses::addresses;
use crate::cases::Cases;
use crate::report::Unit;
use crate::rounds::median;

const LINES_A_SECOND: Unit = Unit { name: "lines/s", higher_is_better: true };
const MEGABYTES: Unit = Unit { name: "MB", higher_is_better: false };
const LINES: u32 = 1_000_000;
const CALLERS: u32 = 10_000;
/// Lines in each second of the log.
const BUSY: u32 = 500;
const QUIET: u32 = 2;
const ROUNDS: usize = 5;

/// What an operator would write instead: a count for each address in each minute. It reads no date and sorts nothing.
const AWK: &str = "++count[$1 substr($4, 2, 17)] > quota { refused++ } END { print NR, refused }";

pub(crate) fn run(cases: &mut Cases<'_>) -> Outcome {
    let directory = tempfile::tempdir()?;
    let log = |lines| write_log(directory.path(), lines, BUSY);
    cases.heading("A million lines through one rate limit, beside an awk script that counts by the minute");
    // In the busy log a caller makes three requests a minute, and the ten bots 300 each.
    for (case, each_second, quota) in
        [("combined", BUSY, 60), ("combined_quiet", QUIET, 2), ("combined_refused", BUSY, 1)]
    {
        cases.case(case, LINES_A_SECOND, || {
            let (policy, log) =
                (write_policy(directory.path(), quota)?, write_log(directory.path(), LINES, each_second)?);
            let (mut ours, mut peer) = (Vec::new(), Vec::new());
            for _ in 0..ROUNDS {
                ours.push(lines_a_second(|| replay(&policy, &log, LINES).map(drop))?);
                peer.push(lines_a_second(|| awk(quota, &log))?);
            }
            Ok([median(ours), median(peer)])
        })?;
    }
    cases.heading("Peak memory for ten million lines, beside that for a million");
    cases.case("memory_10m", MEGABYTES, || {
        let policy = write_policy(directory.path(), 60)?;
        Ok([replay(&policy, &log(10 * LINES)?, 10 * LINES)?, replay(&policy, &log(LINES)?, LINES)?])
    })
}

fn lines_a_second(work: impl FnOnce() -> Outcome) -> Outcome<f64> {
    let start = Instant::now();
    work().map(|()| f64::from(LINES) / start.elapsed().as_secs_f64())
}

fn write_policy(directory: &Path, quota: u32) -> Outcome<PathBuf> {
    let path = directory.join("policy.toml");
    let quotas = format!(r#"[{{ algorithm = "token_bucket", count = {quota}, per = "1m" }}]"#);
    fs::write(&path, format!("version = 1\n[[stacks.site.rate_limit]]\nkey = \"ip\"\nquotas = {quotas}\n"))?;
    Ok(path)
}

/// A tenth of the lines are from ten bots, and a tenth are written up to 30 s late.
fn write_log(directory: &Path, lines: u32, each_second: u32) -> Outcome<PathBuf> {
    const AGENT: &str = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0";
    let path = directory.join("access.log");
    let (mut log, mut random) = (BufWriter::new(File::create(&path)?), fastrand::Rng::with_seed(1));
    let callers: Vec<_> = addresses(CALLERS).collect();
    for line in 0..lines {
        let caller = callers[if random.u8(..10) == 0 { random.usize(..10) } else { random.usize(..callers.len()) }];
        let late = if random.u8(..10) == 0 { random.i64(0..=30) } else { 0 };
        let time = Timestamp::from_second(1_800_000_000 + i64::from(line / each_second) - late)?;
        let (time, item, bytes) =
            (time.strftime("%d/%b/%Y:%H:%M:%S +0000"), random.u32(..100_000), random.u32(..50_000));
        writeln!(
            log,
            r#"{caller} - - [{time}] "GET /phones/{item}?ref=home HTTP/1.1" 200 {bytes} "https://shop.example/" "{AGENT}""#
        )?;
    }
    log.flush()?;
    Ok(path)
}

#[derive(Deserialize)]
struct Counts {
    requests: u32,
    refused: u32,
}

/// Its peak memory in MB.
fn replay(policy: &Path, log: &Path, lines: u32) -> Outcome<f64> {
    let output = Command::new(std::env::current_exe()?).arg("replay-log").args([policy, log]).output()?;
    let printed = String::from_utf8(output.stdout)?;
    let failure = || String::from_utf8_lossy(&output.stderr).into_owned();
    let (report, kilobytes) = printed.trim_end().rsplit_once('\n').ok_or_else(failure)?;
    match serde_json::from_str(report)? {
        Counts { requests, refused: 1.. } if requests == lines => Ok(kilobytes.parse::<f64>()? * 1024.0 / 1e6),
        Counts { requests, refused } => Err(format!("it refused {refused} of {requests} requests").into()),
    }
}

/// Prints the report, and then the process's peak memory in KiB.
pub(crate) fn replay_log(policy: &Path, log: &Path) -> Outcome {
    let arguments = ["weir", "replay", "--json"].map(OsStr::new).into_iter().chain([policy, log].map(Path::as_os_str));
    if tower_weir_cli::run(arguments.map(OsStr::to_owned)) != ExitCode::SUCCESS {
        return Err("the replay failed".into());
    }
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    println!("{}", peak.ok_or("peak memory is unknown")?);
    Ok(())
}

fn awk(quota: u32, log: &Path) -> Outcome {
    let output =
        Command::new("awk").args(["-v", &format!("quota={quota}"), AWK]).arg(log).stderr(Stdio::inherit()).output()?;
    if output.stdout.starts_with(format!("{LINES} ").as_bytes()) { Ok(()) } else { Err("awk missed lines".into()) }
}
