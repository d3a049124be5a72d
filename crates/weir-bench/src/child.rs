//! Work that needs a process of its own.

use std::process::{Command, Stdio};

use serde::de::DeserializeOwned;

use crate::Outcome;

/// Runs this program again, and reads the JSON that it prints.
pub(crate) fn answer_of_child<T: DeserializeOwned>(arguments: &[&str]) -> Outcome<T> {
    let output = Command::new(std::env::current_exe()?).args(arguments).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("`{}` ended with {}", arguments.join(" "), output.status).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// This process's resident memory, in bytes.
pub(crate) fn resident() -> Outcome<usize> {
    Ok(memory_stats::memory_stats().ok_or("resident memory is unknown")?.physical_mem)
}
