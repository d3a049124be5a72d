//! Files that are no policy.

use std::fs::File;

use tower_weir_policy::Policy;

use crate::rig::{SAMPLE, api, describe};

const MEBIBYTE: usize = 1 << 20;

#[track_caller]
fn assert_refused(contents: impl AsRef<[u8]>, cause: &str) {
    let message = describe(contents).unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn file_without_a_stack_is_refused() {
    for nothing in ["", " \n\t\r\n", "\u{feff}", "# soon\n"] {
        assert_refused(nothing, "is empty");
    }
    assert_refused("version = 1", "has no stack");
    assert_refused("version = 1\n[stacks]", "has no stack");
}

#[test]
fn other_encodings_are_named() {
    for text in [SAMPLE.to_owned(), format!("\u{feff}{SAMPLE}")] {
        assert_refused(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), "UTF-16");
        assert_refused(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), "UTF-16");
    }
    assert_refused(b"version = 1\n# caf\xe9\n", "line 2: this line is not UTF-8");
}

#[test]
fn size_is_limited_to_a_mebibyte() {
    let padded = |size: usize| format!("{SAMPLE}{}", "#".repeat(size - SAMPLE.len()));
    assert_eq!(describe(padded(MEBIBYTE)), describe(SAMPLE));
    assert_refused(padded(MEBIBYTE + 1), "1 MiB");
    assert!(Policy::builder().load(&padded(MEBIBYTE + 1)).unwrap_err().to_string().contains("1 MiB"));

    let folder = tempfile::tempdir().unwrap();
    let sparse = folder.path().join("huge.toml");
    File::create(&sparse).unwrap().set_len(1 << 36).unwrap();
    assert!(Policy::builder().watch(sparse).unwrap_err().to_string().contains("1 MiB"));
}

#[test]
fn deep_nesting_is_refused() {
    for (open, close) in [("[", "]"), ("{ or = ", " }")] {
        assert_refused(api(&format!("degrade.key = {}'ip'{}", open.repeat(50_000), close.repeat(50_000))), "line 3");
    }
    assert_refused(api(&format!("{}a = 1", "a.".repeat(50_000))), "not valid TOML");
}

#[cfg(unix)]
#[test]
fn path_that_is_no_file_is_named_without_blocking() {
    let folder = tempfile::tempdir().unwrap();
    let (pipe, missing) = (folder.path().join("pipe"), folder.path().join("missing"));
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    for (path, cause) in [(folder.path(), "regular file"), (&pipe, "regular file"), (&missing, "cannot be read")] {
        let message = Policy::builder().watch(path).unwrap_err().to_string();
        assert!(message.starts_with(path.to_str().unwrap()) && message.contains(cause), "{message}");
    }
}
