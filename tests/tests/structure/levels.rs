//! In the core, a module imports only from lower levels, and by real path.

use std::collections::BTreeSet;

use crate::resolve::resolve;
use crate::source::{Modules, Path};

/// Lowest first.
const LEVELS: [&[&str]; 6] = [
    &["base"],
    &["request"],
    &["rate", "keyed", "queue", "pressure", "stats"],
    &["admission", "store"],
    &["layers"],
    &["stack"],
];

fn level(module: &Path) -> Option<usize> {
    LEVELS.iter().position(|names| module.first().is_some_and(|top| names.contains(&top.as_str())))
}

/// The part of the crate whose files may import each other: a top-level module, or one layer.
fn part(module: &Path) -> &[String] {
    let depth = if module.first().is_some_and(|top| top == "layers") { 2 } else { 1 };
    &module[..depth.min(module.len())]
}

pub(crate) fn breaches(modules: &Modules) -> BTreeSet<String> {
    let mut breaches = BTreeSet::new();
    for (at, module) in modules.iter().filter(|(at, _)| !at.is_empty()) {
        let Some(own_level) = level(at) else {
            breaches.insert(format!("the module {} has no level; give it one in levels.rs", at[0]));
            continue;
        };
        for path in module.used.iter().chain(&module.re_exported) {
            let Some(target) = resolve(modules, at, path) else { continue };
            let fault = match level(&target.named) {
                _ if target.is_through_root => "through lib.rs",
                _ if target.named.is_empty() && !target.is_module => "from lib.rs",
                // A path that only leads to `layers` or to the root is judged where it is continued.
                _ if part(at).starts_with(part(&target.named)) && target.is_module => continue,
                _ if part(at) == part(&target.named) => continue,
                Some(level) if level > own_level => "from a higher level",
                Some(level) if level == own_level => "from its own level",
                _ => continue,
            };
            breaches.insert(format!("{} imports {} {fault}", module.file, path.join("::")));
        }
    }
    breaches
}
