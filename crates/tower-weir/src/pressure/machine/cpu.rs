//! How much of the usable CPU time is spent.

use std::mem;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::cgroup::{self, Group, Version};
use super::files;

const TIME_CONSTANT: Duration = Duration::from_secs(1);
/// Shedding starts at this level.
const SHEDDING: f64 = 0.8;
/// While shedding, a sample counts as no more than this below the average.
const STEEPEST_FALL: f64 = 0.1;

/// Moves the average towards `sample`.
///
/// A busy CPU reads at most a little above the shedding bands, but an idle one far below them. Taken at face value, one
/// idle sample would cross a whole band and let in a flood that takes seconds to work off. So there it falls gently.
fn smooth(average: f64, sample: f64, elapsed: Duration) -> f64 {
    let sample = if average > SHEDDING { sample.max(average - STEEPEST_FALL) } else { sample };
    let weight = 1.0 - (-elapsed.div_duration_f64(TIME_CONSTANT)).exp();
    // Only the average is capped: a quota is spent in bursts, and capping those would hide part of its use.
    (average + weight * (sample - average)).min(1.0)
}

/// A cgroup that may have a quota.
struct Account {
    group: Group,
    /// In v1 another controller counts the use, perhaps in another directory.
    usage_directory: PathBuf,
}

#[derive(Clone, Copy)]
struct Spending {
    quota_in_cpus: f64,
    spent: Duration,
}

impl Account {
    fn read(&self) -> Option<Spending> {
        let Group { version, directory, .. } = &self.group;
        let (quota, period, spent): (u64, u64, _) = match version {
            Version::V2 => {
                let max = files::text(&directory.join("cpu.max")).ok()?;
                let (quota, period) = max.trim().split_once(' ')?;
                let spent = || files::number_after(&files::text(&directory.join("cpu.stat")).ok()?, "usage_usec");
                (quota.parse().ok()?, period.parse().ok()?, Duration::from_micros(spent()?))
            }
            Version::V1 => (
                files::number(&directory.join("cpu.cfs_quota_us"))?,
                files::number(&directory.join("cpu.cfs_period_us"))?,
                Duration::from_nanos(files::number(&self.usage_directory.join("cpuacct.usage"))?),
            ),
        };
        (quota > 0 && period > 0).then(|| Spending { quota_in_cpus: quota as f64 / period as f64, spent })
    }
}

/// The ticks of the CPUs that the process may run on.
#[derive(Clone, Copy, Default)]
struct Ticks {
    cpus: usize,
    busy: f64,
    all: f64,
}

impl Ticks {
    fn read(root: &Path) -> Result<Self, String> {
        let path = root.join("proc/stat");
        let stat = files::text(&path)?;
        let allowed = allowed_cpus(root);
        let every_cpu = || stat.lines().filter_map(Self::of_one_cpu);
        let is_allowed = |cpu: &u32| allowed.iter().any(|range| range.contains(cpu));
        // Some containers show only their own CPUs, numbered afresh. Then the list does not apply.
        let list_applies = every_cpu().any(|(cpu, _)| is_allowed(&cpu));
        let usable = every_cpu().filter(|(cpu, _)| !list_applies || is_allowed(cpu));
        let sum = usable.fold(Self::default(), |sum, (_, ticks)| Self {
            cpus: sum.cpus + 1,
            busy: sum.busy + ticks.busy,
            all: sum.all + ticks.all,
        });
        if sum.all > 0.0 { Ok(sum) } else { Err(format!("{} counts no CPU time", path.display())) }
    }

    /// A line is `cpuN user nice system idle iowait irq softirq steal`, then guest times that `user` includes.
    fn of_one_cpu(line: &str) -> Option<(u32, Self)> {
        let mut words = line.split_whitespace();
        let cpu = words.next()?.strip_prefix("cpu")?.parse().ok()?;
        let ticks: Vec<f64> =
            words.take(8).map(|word| Some(word.parse::<u64>().ok()? as f64)).collect::<Option<_>>()?;
        let (all, idle) = (ticks.iter().sum::<f64>(), ticks.get(3..5)?.iter().sum::<f64>());
        Some((cpu, Self { cpus: 1, busy: all - idle, all }))
    }

    fn busy_since(self, earlier: Self) -> Option<f64> {
        let all = self.all - earlier.all;
        (self.cpus == earlier.cpus && all > 0.0).then(|| ((self.busy - earlier.busy) / all).clamp(0.0, 1.0))
    }
}

/// The kernel folds the cpuset of either cgroup version, and the process's affinity, into this one list.
fn allowed_cpus(root: &Path) -> Vec<RangeInclusive<u32>> {
    let status = files::text(&root.join("proc/self/status")).unwrap_or_default();
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    files::word_after(&status, "Cpus_allowed_list:").unwrap_or_default().split(',').filter_map(range).collect()
}

struct Snapshot {
    taken: Instant,
    /// One for each account.
    spending: Vec<Option<Spending>>,
    ticks: Option<Ticks>,
}

impl Snapshot {
    fn take(root: &Path, accounts: &[Account]) -> Result<Self, String> {
        let spending: Vec<_> = accounts.iter().map(Account::read).collect();
        let taken = Instant::now();
        let quota = spending.iter().flatten().map(|spending| spending.quota_in_cpus).reduce(f64::min);
        let ticks = match (Ticks::read(root), quota) {
            (ticks, None) => Some(ticks?),
            // A container with a slice of a large host should not shed for its neighbours' work.
            (ticks, Some(quota)) => ticks.ok().filter(|ticks| quota >= ticks.cpus as f64),
        };
        Ok(Self { taken, spending, ticks })
    }

    fn use_since(&self, earlier: &Self) -> f64 {
        let elapsed = self.taken - earlier.taken;
        let of_quotas = self.spending.iter().zip(&earlier.spending).filter_map(|(now, before)| {
            let (now, before) = now.zip(*before)?;
            Some(now.spent.saturating_sub(before.spent).div_duration_f64(elapsed) / now.quota_in_cpus)
        });
        let of_cpus = self.ticks.zip(earlier.ticks).and_then(|(now, before)| now.busy_since(before));
        of_quotas.chain(of_cpus).filter(|share| share.is_finite()).fold(0.0, f64::max)
    }
}

pub(super) fn gauge(root: PathBuf) -> Result<impl FnMut() -> Result<f64, String>, String> {
    let counters = cgroup::lineage(&root, "cpuacct");
    let account = |group: Group| {
        let counter = counters.iter().find(|counter| counter.name == group.name).or(counters.first());
        Account { usage_directory: counter.unwrap_or(&group).directory.clone(), group }
    };
    let accounts: Vec<_> = cgroup::lineage(&root, "cpu").into_iter().map(account).collect();
    let (mut last, mut average) = (Snapshot::take(&root, &accounts)?, 0.0);
    Ok(move || {
        let earlier = mem::replace(&mut last, Snapshot::take(&root, &accounts)?);
        average = smooth(average, last.use_since(&earlier), last.taken - earlier.taken);
        Ok(average)
    })
}
