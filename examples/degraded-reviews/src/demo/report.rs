//! The phases in figures, and what must hold of them.

use std::collections::HashMap;

use axum::http::StatusCode;
use serde_json::Value;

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
    row("database reads", &|record| record.database_reads.to_string());
    row("reviews posted", &|record| record.posts.len().to_string());
    for (title, status) in [("  written", StatusCode::CREATED), ("  stored", StatusCode::ACCEPTED)] {
        row(title, &|record| record.posts.iter().filter(|(_, answer)| *answer == status).count().to_string());
    }
    row("caught up", &|record| record.caught_up.to_string());
    row("checkouts", &|record| record.checkouts.len().to_string());
    row("  failed", &|record| record.checkouts.iter().filter(|paid| !**paid).count().to_string());
    println!();
}

/// Each promise, and whether it held.
pub(super) fn check(records: &[Record], listed: &[Value]) -> Vec<(bool, String)> {
    let reads = |source| records.iter().flat_map(|record| &record.reads).filter(move |read| read.source == source);
    let fresh: HashMap<_, _> = reads(Source::Fresh).map(|read| (read.product, &read.body)).collect();
    let posts = || records.iter().flat_map(|record| &record.posts);
    let overall = [
        (reads(Source::Failed).next().is_none(), "every read was answered with a 200"),
        (records.iter().flat_map(|record| &record.checkouts).all(|paid| *paid), "every checkout went through"),
        (
            reads(Source::Stale).all(|read| fresh.get(&read.product) == Some(&&read.body)),
            "each stale list was that product's last good one",
        ),
        (reads(Source::Fallback).all(|read| read.body == "[]"), "each fallback was an empty list"),
        (posts().all(|(_, status)| status.is_success()), "every posted review was written or stored"),
        (
            posts().map(|(text, _)| Some(text.as_str())).eq(listed.iter().map(|review| review["text"].as_str())),
            "the database caught up: each posted review is there once, in order",
        ),
    ];
    let phases = records.iter().map(|Record { phase, has_settled, .. }| {
        let aim = if phase.degrades { "reviews stepped aside, and spared the database" } else { "reviews were fresh" };
        (*has_settled, format!("{}: {aim}", phase.name))
    });
    phases.chain(overall.map(|(held, promise)| (held, promise.to_owned()))).collect()
}
