//! Finds what a path names. Methods are found by type and not by path, so calls to them are not seen.

use crate::source::{Modules, Path};

/// Re-exports followed for one path. `use name;` of another crate would otherwise lead to itself for ever.
const MAX_HOPS: usize = 8;

pub(crate) struct Target {
    /// The last module that the path itself names.
    pub(crate) named: Path,
    /// The module that defines the item, or the module that is meant.
    pub(crate) home: Path,
    pub(crate) is_module: bool,
    /// The item's name at its home. `None` for a module, and for what is re-exported from another crate.
    pub(crate) item: Option<String>,
    /// Whether the path names a re-export of `lib.rs`.
    pub(crate) is_through_root: bool,
}

/// `None` for a path into another crate, a variable or a type parameter.
pub(crate) fn resolve(modules: &Modules, from: &Path, path: &[String]) -> Option<Target> {
    walk(modules, from, path, false, MAX_HOPS)
}

fn module(path: Path) -> Target {
    Target { named: path.clone(), home: path, is_module: true, item: None, is_through_root: false }
}

fn item(home: &Path, name: Option<&str>) -> Target {
    Target { is_module: false, item: name.map(str::to_owned), ..module(home.clone()) }
}

fn walk(modules: &Modules, from: &Path, path: &[String], wants_module: bool, hops: usize) -> Option<Target> {
    let mut target = module(from.clone());
    for (index, segment) in path.iter().enumerate() {
        let at = target.home;
        let next = match segment.as_str() {
            "crate" => module(Path::new()),
            "self" => module(at.clone()),
            "super" => module(at.split_last()?.1.to_vec()),
            name => match look_up(modules, &at, name, wants_module || index + 1 < path.len(), hops) {
                Some(found) => found,
                None if index == 0 => return None,
                None if modules[&at].imports.contains_key(name) => item(&at, None),
                // A macro has made it.
                None => item(&at, Some(name)),
            },
        };
        target = Target {
            named: if next.is_module { next.home.clone() } else { at.clone() },
            is_through_root: target.is_through_root || (at.is_empty() && modules[&at].imports.contains_key(segment)),
            ..next
        };
        if !target.is_module {
            break;
        }
    }
    Some(target)
}

/// A module and a function may share a name, as in `pub use bearer::bearer`.
fn look_up(modules: &Modules, at: &Path, name: &str, wants_module: bool, hops: usize) -> Option<Target> {
    let (scope, hops) = (&modules[at], hops.checked_sub(1)?);
    let child = Some([&at[..], &[name.to_owned()]].concat()).filter(|child| modules.contains_key(child)).map(module);
    if wants_module && child.is_some() {
        return child;
    }
    if scope.defined.contains(name) {
        return Some(item(at, Some(name)));
    }
    if let Some(path) = scope.imports.get(name) {
        return walk(modules, at, path, wants_module, hops);
    }
    child.or_else(|| {
        let sources = scope.globs.iter().filter_map(|glob| walk(modules, at, glob, true, hops));
        sources.filter(|it| it.is_module).find_map(|it| look_up(modules, &it.home, name, wants_module, hops))
    })
}
