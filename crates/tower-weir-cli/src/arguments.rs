//! The command line.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use clap::{Args, Parser};

use crate::failure::{Failure, Outcome};

/// Checks a tower-weir policy, and rehearses it on your access logs.
#[derive(Debug, Parser)]
#[command(name = "weir", version)]
pub(crate) enum Command {
    /// Say what a policy file does, and which names your code must register
    Check {
        /// The policy file
        policy: PathBuf,
    },
    /// Show whom a policy would have refused, and suggest quotas
    Replay(ReplayArguments),
}

#[derive(Debug, Args)]
pub(crate) struct ReplayArguments {
    /// The policy file
    pub(crate) policy: PathBuf,
    /// Logs of nginx, Apache or an AWS load balancer, JSON lines or CSV, in any order, and gzipped or not.
    /// "-", or no file, is standard input. A line may have up to 256 KiB
    #[arg(value_name = "LOG")]
    pub(crate) logs: Vec<PathBuf>,
    /// The stack to rehearse, if the policy has several
    #[arg(long, value_name = "NAME")]
    pub(crate) stack: Option<String>,
    /// Read NAME from COLUMN. NAME is time, duration, status, ip, route, a header, or a name that the policy expects
    /// from code. A+B adds two columns, and duration=COLUMN:ms gives a unit
    #[arg(long = "field", value_name = "NAME=COLUMN", value_parser = mapping)]
    pub(crate) fields: Vec<Mapping>,
    /// How the log writes its times, such as "%d/%m/%Y %H:%M:%S", if they could be read in two ways
    #[arg(long, value_name = "FORMAT")]
    pub(crate) time_format: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// Also write the report as one page with charts
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
}

/// One `--field`.
#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub(crate) name: String,
    /// Empty if no request has the field.
    pub(crate) column: String,
}

fn mapping(text: &str) -> Result<Mapping, &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    let (name, column) = parts.ok_or("write NAME=COLUMN, such as user=remote_user")?;
    Ok(Mapping { name: name.trim().to_owned(), column: column.trim().to_owned() })
}

impl ReplayArguments {
    /// `--html access.log*`, with the page's name forgotten, would otherwise overwrite the first log.
    pub(crate) fn check_page_replaces_only_a_page(&self) -> Outcome {
        const START: &[u8] = b"<!doctype html";
        let Some(page) = self.html.as_ref().filter(|page| page.is_file()) else { return Ok(()) };
        let mut start = Vec::new();
        _ = File::open(page).and_then(|file| file.take(START.len() as u64).read_to_end(&mut start));
        let is_named_so = page.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("html"));
        match start.is_empty() || start.eq_ignore_ascii_case(START) || is_named_so {
            true => Ok(()),
            false => Err(Failure::in_file(page, "--html would overwrite this file, which is not a page; name another")),
        }
    }
}
