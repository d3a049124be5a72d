#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod arguments;
mod check;
mod failure;
mod field;
mod log;
mod progress;
mod record;
mod replay;
mod report;
mod sorter;
mod words;

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::arguments::{Command, ReplayArguments};
use crate::failure::{Failure, Outcome};

/// Runs the command, whose name is the first argument. It is for the benchmarks, and may change in any release.
#[doc(hidden)]
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let outcome = match Command::parse_from(arguments) {
        Command::Check { policy } => check::describe(&policy).and_then(|text| print(&text)),
        Command::Replay(arguments) => replay_and_report(&arguments),
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    _ = writeln!(io::stderr(), "error: {failure}");
    ExitCode::FAILURE
}

fn replay_and_report(arguments: &ReplayArguments) -> Outcome {
    arguments.check_page_replaces_only_a_page()?;
    let report = replay::run(arguments)?;
    print(&if arguments.json { serde_json::to_string_pretty(&report)? + "\n" } else { report::text(&report) })?;
    let Some(page) = &arguments.html else { return Ok(()) };
    fs::write(page, report::html(&report)).map_err(|error| Failure::in_file(page, error))
}

/// A reader that has had enough, such as `head`, is no failure.
fn print(text: &str) -> Outcome {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
