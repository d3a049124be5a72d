//! Shows how a setting of several parts is written, to someone who has guessed.

use crate::document::Entry;
use crate::error::Problem;

pub(super) const QUOTAS: &str = "[{ algorithm = \"token_bucket\", count = 100, per = \"1s\" }]";
pub(super) const RATE: &str = "{ count = 500, per = \"1s\" }";
pub(super) const ADAPTIVE: &str = "{ min = 2, max = 500 }";
pub(super) const GUARANTEE: &str = "{ low = 0.05 }";
const QUEUE: &str = "{ capacity = 256, max_wait = \"200ms\" }";

/// A layer's table, a setting of it, an example, and the parts that people put beside the setting and not in it.
const SHAPES: [(&str, &str, &str, &[&str]); 7] = [
    ("waiting_room", "rate", RATE, &["count", "per"]),
    ("rate_limit", "quotas", QUOTAS, &["algorithm", "count", "per", "burst"]),
    ("rate_limit", "plan", "{ pro = [QUOTAS] }", &[]),
    ("priority_shed", "guarantee", GUARANTEE, &[]),
    ("leaky_queue", "rate", RATE, &["count", "per"]),
    ("concurrency_limit", "queue", QUEUE, &["capacity", "max_wait"]),
    ("concurrency_limit", "adaptive", ADAPTIVE, &["initial", "min", "max", "aimd"]),
];

pub(super) fn check(entry: &Entry<'_>) -> Result<(), Problem> {
    for (table, setting, example, parts) in SHAPES.into_iter().filter(|(table, ..)| *table == entry.kind.table()) {
        if let Some(stray) = parts.iter().find_map(|part| entry.table.field(part).value) {
            let mend = format_args!("it belongs in {setting:?}, as in {setting} = {example}");
            return Err(stray.problem(format_args!("unknown key {:?} in {table}; {mend}", stray.key)));
        }
        let values = entry.table.field(setting).value.map_or(Vec::new(), |value| match setting {
            "quotas" => value.items(),
            _ => vec![value],
        });
        if let Some(guess) = values.into_iter().find(|value| !value.toml.is_table()) {
            let shortly = if setting == "adaptive" { ", or only limit = \"adaptive\"" } else { "" };
            return Err(guess.expected(format_args!("a table, as in {setting} = {example}{shortly}")));
        }
    }
    Ok(())
}
