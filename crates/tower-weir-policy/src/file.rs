//! Turns a path into text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::PolicyError;

const MAX_BYTES: u64 = 1 << 20;

pub(crate) fn check_size(bytes: u64) -> Result<(), PolicyError> {
    if bytes > MAX_BYTES { Err(PolicyError::new("the policy is over the limit of 1 MiB; shorten it")) } else { Ok(()) }
}

pub(crate) fn read(path: &Path) -> Result<String, PolicyError> {
    let unreadable = |error: io::Error| PolicyError::new(format!("the file cannot be read: {error}"));
    // Asked before opening, since opening a pipe waits for a writer.
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(PolicyError::new("this is a directory, a pipe or a device; give the path of a regular file"));
    }
    check_size(metadata.len())?;
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(unreadable)?;
    check_size(bytes.len() as u64)?;
    if let [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] | [1..=0x7F, 0, ..] = bytes[..] {
        return Err(PolicyError::new("the file looks like UTF-16; save it as UTF-8"));
    }
    String::from_utf8(bytes).map_err(|error| {
        let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        PolicyError::after(before, "this line is not UTF-8; save the file as UTF-8")
    })
}
