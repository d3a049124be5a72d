//! The shape of the source: levels in the core, and no circle in any published crate.

mod circles;
mod levels;
mod resolve;
mod samples;
mod source;

use std::fs;
use std::path::Path;

/// Cargo runs a test in its package's folder.
const CRATES: &str = "../crates";

fn read(name: &str) -> source::Modules {
    source::read(&|file| fs::read_to_string(Path::new(CRATES).join(name).join("src").join(file)).ok())
}

#[test]
fn core_imports_only_from_lower_levels() {
    let breaches = Vec::from_iter(levels::breaches(&read("tower-weir")));
    assert!(breaches.is_empty(), "these imports break the levels:\n{}", breaches.join("\n"));
}

#[test]
fn no_published_crate_has_a_circle_of_files() {
    let folders = fs::read_dir(CRATES).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut published: Vec<_> = folders.filter(|name| name.starts_with("tower-weir")).collect();
    published.sort();
    assert!(published.len() >= 8, "{published:?}");
    let edges = |name| circles::breaches(&read(name)).into_iter().map(move |edge| format!("{name}: {edge}"));
    let breaches: Vec<_> = published.iter().map(String::as_str).flat_map(edges).collect();
    assert!(breaches.is_empty(), "these imports lie on a circle:\n{}", breaches.join("\n"));
}
