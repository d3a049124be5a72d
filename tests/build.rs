//! Makes doctests of the Rust blocks in the READMEs and in every page of the manual.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../docs");
    let mut pages = vec![PathBuf::from("../README.md"), PathBuf::from("../crates/tower-weir/README.md")];
    for entry in fs::read_dir("../docs")? {
        pages.extend(Some(entry?.path()).filter(|path| path.extension().is_some_and(|extension| extension == "md")));
    }
    let mut modules = String::new();
    for page in pages {
        let path = page.with_extension("").to_string_lossy().to_lowercase();
        let name = path.trim_start_matches("../").replace(['-', '/', '\\'], "_");
        writeln!(modules, "#[doc = include_str!({:?})] mod {name} {{}}", page.canonicalize()?)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("manual.rs"), modules)?)
}
