//! A flash sale: what a claim costs in one process, and what a crowd costs ten Redis servers.

mod crowd;
mod in_process;

use crate::Outcome;
use crate::cases::Cases;

pub(crate) fn run(cases: &mut Cases<'_>) -> Outcome {
    in_process::run(cases)?;
    crowd::run(cases)
}
