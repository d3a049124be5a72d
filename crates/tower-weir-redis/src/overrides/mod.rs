//! The overrides that a fleet shares.

use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

use tower_weir::store::{OverrideEntry, OverrideFuture, OverridePage, OverrideStore};

use crate::connection::{Redis, Script};
use crate::unique;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("overrides.lua")));

/// The key, the value, and the milliseconds that are left, or 0 for no end.
type Entry = (Vec<u8>, Option<Vec<u8>>, u64);

pub(crate) struct RedisOverrides(pub(crate) Redis);

/// The `1` is the version of both the names and what they hold. The braces keep all five in one cluster slot.
fn keys(limit: &str) -> [String; 5] {
    let name = limit.bytes().fold(String::new(), |mut name, byte| {
        match byte.is_ascii_alphanumeric() || b"-._/@".contains(&byte) {
            true => name.push(byte.into()),
            false => _ = write!(name, "%{byte:02X}"),
        }
        name
    });
    ["state", "values", "log", "ends", "gone"].map(|part| format!("weir:override:1:{{{name}}}:{part}"))
}

impl OverrideStore for RedisOverrides {
    fn write<'a>(&'a self, limit: &'a str, entry: OverrideEntry, most: usize) -> OverrideFuture<'a, bool> {
        let millis = entry.expires_in.map_or(0, |time| time.as_nanos().div_ceil(1_000_000).max(1)).to_string();
        let arguments = ("write", entry.key, entry.value.unwrap_or_default(), millis, most, unique::number());
        Box::pin(async move { Ok(self.0.eval(&SCRIPT, &keys(limit), arguments).await?) })
    }

    fn read<'a>(&'a self, limit: &'a str, cursor: &'a str) -> OverrideFuture<'a, OverridePage> {
        Box::pin(async move {
            let (mut page, entries): (_, Vec<Entry>);
            page = OverridePage::default();
            (page.cursor, page.starts_over, page.has_more, entries) =
                self.0.eval(&SCRIPT, &keys(limit), ("read", cursor)).await?;
            for (key, value, millis) in entries {
                let mut entry = OverrideEntry::default();
                (entry.key, entry.value) = (key, value);
                entry.expires_in = (millis > 0).then(|| Duration::from_millis(millis));
                page.entries.push(entry);
            }
            Ok(page)
        })
    }
}
