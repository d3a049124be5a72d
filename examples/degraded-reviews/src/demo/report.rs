//! The phases in figures, and what must hold of them.

use std::collections::HashMap;

use super::client::Source;
use super::phase::Record;

pub(super) fn print_table(records: &[Record]) {
    let row = |title: &str, cell: &dyn Fn(&Record) -> String| {
        println!("{title:<18}{}", records.iter().map(|record| format!("{:>16}", cell(record))).collect::<String>());
    };
    println!();
    row("", &|record| record.phase.name.to_owned());
    row("review reads", &|record| record.reads.len().to_string());
    for (title, source) in [
        ("  fresh", Source::Fresh),
        ("  stale", Source::Stale),
        ("  fallback", Source::Fallback),
        ("  failed", Source::Failed),
    ] {
        row(title, &|record| record.reads.iter().filter(|read| read.source == source).count().to_string());
    }
    row("  slowest", &|record| {
        format!("{} ms", record.reads.iter().map(|read| read.latency).max().unwrap_or_default().as_millis())
    });
    row("database calls", &|record| record.database_calls.to_string());
    row("checkouts", &|record| record.checkouts.len().to_string());
    row("  failed", &|record| record.checkouts.iter().filter(|paid| !**paid).count().to_string());
    println!();
}

/// Each promise, and whether it held.
pub(super) fn check(records: &[Record]) -> Vec<(bool, String)> {
    let reads = |source| records.iter().flat_map(|record| &record.reads).filter(move |read| read.source == source);
    let fresh: HashMap<_, _> = reads(Source::Fresh).map(|read| (read.product, &read.body)).collect();
    let overall = [
        (reads(Source::Failed).next().is_none(), "every read was answered with a 200"),
        (records.iter().flat_map(|record| &record.checkouts).all(|paid| *paid), "every checkout went through"),
        (
            reads(Source::Stale).all(|read| fresh.get(&read.product) == Some(&&read.body)),
            "each stale list was that product's last good one",
        ),
        (reads(Source::Fallback).all(|read| read.body == "[]"), "each fallback was an empty list"),
    ];
    let phases = records.iter().map(|Record { phase, has_settled, .. }| {
        let aim = if phase.degrades { "reviews stepped aside, and spared the database" } else { "reviews were fresh" };
        (*has_settled, format!("{}: {aim}", phase.name))
    });
    phases.chain(overall.map(|(held, promise)| (held, promise.to_owned()))).collect()
}
