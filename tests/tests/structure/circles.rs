//! No files of a crate import each other, directly or through others.

use std::collections::{BTreeMap, BTreeSet};

use crate::resolve::{Target, resolve};
use crate::source::Modules;

/// For each file, the files that define what it uses, and the names of those items.
type Graph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, BTreeSet<String>>>;

fn graph(modules: &Modules) -> Graph<'_> {
    let mut graph = Graph::new();
    for (at, module) in modules {
        let edges = graph.entry(&module.file).or_default();
        for path in &module.used {
            if let Some(Target { home, item: Some(name), .. }) = resolve(modules, at, path)
                && modules[&home].file != module.file
            {
                edges.entry(&modules[&home].file).or_default().insert(name);
            }
        }
    }
    graph
}

fn reachable<'a>(graph: &Graph<'a>, start: &'a str) -> BTreeSet<&'a str> {
    let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(file) = next.pop() {
        next.extend(graph[file].keys().filter(|to| seen.insert(**to)));
    }
    seen
}

/// Every edge that lies on a circle.
pub(crate) fn breaches(modules: &Modules) -> BTreeSet<String> {
    let graph = graph(modules);
    let reach: BTreeMap<_, _> = graph.keys().map(|file| (*file, reachable(&graph, file))).collect();
    let edges = graph.iter().flat_map(|(from, edges)| edges.iter().map(move |(to, names)| (from, to, names)));
    edges
        .filter(|(from, to, _)| reach[*to].contains(*from))
        .map(|(from, to, names)| format!("{from} -> {to} ({})", Vec::from_iter(names.iter().cloned()).join(", ")))
        .collect()
}
