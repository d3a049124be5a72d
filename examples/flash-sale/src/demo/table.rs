//! The rush in figures, with a column for each kind of buyer.

use std::collections::{BTreeSet, HashSet};

use super::client::Answer;
use super::crowd::{Attempt, Kind};

pub(super) fn print(rush: &[Attempt]) {
    let of_kind = |kind| rush.iter().filter(|attempt| attempt.kind == kind).collect();
    let columns: [Vec<&Attempt>; 4] =
        [of_kind(Kind::Vip), of_kind(Kind::Ordinary), of_kind(Kind::Bot), rush.iter().collect()];
    let row = |title: &str, cell: &dyn Fn(&[&Attempt]) -> String| {
        println!("{title:<28}{}", columns.each_ref().map(|column| format!("{:>10}", cell(column))).concat());
    };

    println!("\n{:<28}{:>10}{:>10}{:>10}{:>10}", "", "VIP", "ordinary", "bot", "all");
    row("buyers", &|column| buyers(column, |_| true).to_string());
    row("items sold", &|column| winners(column).to_string());
    row("buyers who won", &|column| {
        format!("{:.1}%", 100.0 * winners(column) as f64 / buyers(column, |_| true) as f64)
    });

    println!();
    row("requests", &|column| column.len().to_string());
    for outcome in rush.iter().map(outcome_of).collect::<BTreeSet<_>>() {
        let count = |column: &[&Attempt]| column.iter().filter(|attempt| outcome_of(attempt) == outcome).count();
        row(&format!("  {} {}", outcome.0, outcome.1), &|column| count(column).to_string());
    }

    println!();
    for (title, reached_the_shop) in [("served", true), ("refused", false)] {
        for percentile in [50, 99] {
            row(&format!("latency, {title}, p{percentile}"), &|column| latency(column, reached_the_shop, percentile));
        }
    }
    println!();
}

/// How many winners were among the first `count` buyers to come, and how many of the other winners were VIPs.
pub(super) fn early_winners(rush: &[Attempt], count: usize) -> (usize, usize) {
    let mut seen = HashSet::new();
    let first: HashSet<_> =
        rush.iter().map(|attempt| &attempt.buyer).filter(|buyer| seen.insert(*buyer)).take(count).collect();
    let (early, mut late): (Vec<_>, Vec<_>) = rush.iter().partition(|attempt| first.contains(&attempt.buyer));
    late.retain(|attempt| attempt.kind == Kind::Vip);
    (winners(&early), winners(&late))
}

fn outcome_of(attempt: &Attempt) -> (u16, &str) {
    match &attempt.answer {
        Answer::Ticket(_) => (200, "ticket"),
        Answer::SoldOut => (410, "sold_out"),
        Answer::Refused { status, reason } => (status.as_u16(), reason),
    }
}

fn buyers(column: &[&Attempt], counts: fn(&Attempt) -> bool) -> usize {
    column.iter().filter(|attempt| counts(attempt)).map(|attempt| &attempt.buyer).collect::<HashSet<_>>().len()
}

fn winners(column: &[&Attempt]) -> usize {
    buyers(column, |attempt| attempt.ticket().is_some())
}

fn latency(column: &[&Attempt], reached_the_shop: bool, percentile: usize) -> String {
    let matching = column.iter().filter(|attempt| attempt.reached_the_shop() == reached_the_shop);
    let mut times: Vec<_> = matching.map(|attempt| attempt.latency).collect();
    times.sort_unstable();
    times.get(times.len() * percentile / 100).map_or_else(|| "-".to_owned(), |time| format!("{} ms", time.as_millis()))
}
