//! How full the memory is.

use std::path::Path;

use super::cgroup::{self, Group, Version};
use super::files;

pub(super) fn gauge(root: &Path) -> impl Fn() -> Result<f64, String> + use<> {
    let (meminfo, groups) = (root.join("proc/meminfo"), cgroup::lineage(root, "memory"));
    move || match groups.iter().filter_map(group_fill).reduce(f64::max) {
        Some(fullest) => Ok(fullest.max(machine_fill(&meminfo).unwrap_or(0.0))),
        None => machine_fill(&meminfo),
    }
}

fn machine_fill(path: &Path) -> Result<f64, String> {
    let meminfo = files::text(path)?;
    let read = |key| files::number_after(&meminfo, key).ok_or(format!("{} lacks {key}", path.display()));
    let total = read("MemTotal:")?;
    Ok(fill(total.saturating_sub(read("MemAvailable:")?), total))
}

fn group_fill(group: &Group) -> Option<f64> {
    let number = |name| files::number(&group.directory.join(name));
    let stat = files::text(&group.directory.join("memory.stat")).unwrap_or_default();
    let lower = |limits: [Option<u64>; 2]| limits.into_iter().flatten().min();
    let (limit, used, reclaimable): (_, _, &[&str]) = match group.version {
        // Past `memory.high` the kernel throttles the group, so that is already full.
        Version::V2 => (
            lower([number("memory.max"), number("memory.high")])?,
            number("memory.current")?,
            &["active_file", "inactive_file", "slab_reclaimable"],
        ),
        Version::V1 => {
            // This tells of a limit on an ancestor that a container cannot see.
            let inherited = files::number_after(&stat, "hierarchical_memory_limit");
            let limit = lower([number("memory.limit_in_bytes"), inherited])?;
            (limit, number("memory.usage_in_bytes")?, &["total_active_file", "total_inactive_file"])
        }
    };
    // The kernel takes these back when it needs to. `file` and `cache` also count tmpfs, which it cannot.
    let reclaimable = reclaimable.iter().filter_map(|key| files::number_after(&stat, key));
    Some(fill(reclaimable.fold(used, u64::saturating_sub), limit))
}

fn fill(used: u64, limit: u64) -> f64 {
    if used < limit { used as f64 / limit as f64 } else { 1.0 }
}
