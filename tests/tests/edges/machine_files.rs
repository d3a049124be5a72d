//! CPU and memory, read from directories that stand in for the kernel's.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;
use std::{env, fs, process};

use tower_weir::Pressure;
use tower_weir::machine::Machine;
use weir_tests::SECOND;
use weir_tests::loopback::until;

const V2_MOUNT: &str = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";

struct Host(PathBuf);

impl Host {
    /// A host with four idle CPUs and a tenth of its memory in use.
    fn new(memberships: &str, mounts: &str) -> Self {
        static HOSTS: AtomicUsize = AtomicUsize::new(0);
        let host = Self(env::temp_dir().join(format!("weir-host-{}-{}", process::id(), HOSTS.fetch_add(1, SeqCst))));
        host.write("proc/self/cgroup", memberships);
        host.write("proc/self/mountinfo", mounts);
        host.write("proc/meminfo", "MemTotal: 1000 kB\nMemFree: 5 kB\nMemAvailable: 900 kB\n");
        host.run_cpus([0.0; 4], 0.0);
        host
    }

    /// The sampler never sees half a file.
    fn write(&self, path: &str, text: impl ToString) {
        let (path, draft) = (self.0.join(path), self.0.join("draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, text.to_string()).unwrap();
        fs::rename(draft, path).unwrap();
    }

    fn group(&self, directory: &str, files: &[(&str, &str)]) {
        files.iter().for_each(|(name, text)| self.write(&format!("sys/fs/cgroup/{directory}/{name}"), text));
    }

    fn run_cpus(&self, busy: [f64; 4], seconds: f64) {
        let line = |(cpu, busy): (usize, &f64)| {
            let (busy, idle) = ((busy * seconds * 1e4) as u64, ((1.0 - busy) * seconds * 5e3) as u64);
            format!("cpu{cpu} {busy} 0 1 {idle} {idle} 0 0 0 {busy} 0\n")
        };
        self.write("proc/stat", format!("cpu  1 1 1 1 1\n{}", busy.iter().enumerate().map(line).collect::<String>()));
    }

    fn spend_v2(&self, directory: &str, cpu_seconds: f64) {
        self.group(directory, &[("cpu.stat", &format!("usage_usec {}\nuser_usec 1\n", (cpu_seconds * 1e6) as u64))]);
    }

    fn machine(&self) -> Machine {
        Machine::under(&self.0)
    }

    fn memory(&self) -> f64 {
        self.machine().memory().unwrap().level()
    }

    /// Calls `advance` with the seconds gone, until the reading has stayed near `level` for longer than it would on its
    /// way to another.
    async fn cpu_settles_at(&self, level: f64, advance: impl Fn(f64)) -> Pressure {
        advance(0.0);
        let (cpu, start) = (self.machine().cpu().unwrap(), Instant::now());
        let last_far = Cell::new(start);
        until(|| {
            advance(start.elapsed().as_secs_f64());
            if (cpu.level() - level).abs() > 0.07 {
                last_far.set(Instant::now());
            }
            last_far.get().elapsed() > 2 * SECOND
        })
        .await;
        cpu
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

#[tokio::test]
async fn cpu_is_measured_against_the_fullest_v2_quota_and_not_the_neighbours() {
    let host = Host::new("0::/pod/app\n", V2_MOUNT);
    host.group("pod", &[("cpu.max", "200000 100000\n")]);
    host.group("pod/app", &[("cpu.max", "50000 50000\n")]);
    host.cpu_settles_at(0.6, |seconds| {
        host.run_cpus([1.0; 4], seconds);
        host.spend_v2("pod", 1.2 * seconds);
        host.spend_v2("pod/app", 0.2 * seconds);
    })
    .await;
}

#[tokio::test]
async fn cpu_is_measured_against_a_v1_quota_in_a_container_that_sees_only_its_own_group() {
    let mounts = "1 0 0:1 /docker/a /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu\n\
                  2 0 0:2 /docker/a /sys/fs/cgroup/cpu\\040acct ro - cgroup cgroup rw,cpuacct\n\
                  3 0 0:3 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n";
    let host = Host::new("3:cpuset:/\n2:cpuacct:/docker/a\n1:cpu:/docker/a\n0::/\n", mounts);
    host.group("cpu", &[("cpu.cfs_quota_us", "50000\n"), ("cpu.cfs_period_us", "100000\n")]);
    let spend = |seconds| host.write("sys/fs/cgroup/cpu acct/cpuacct.usage", (seconds * 0.25e9) as u64);
    host.cpu_settles_at(0.5, spend).await;
}

#[tokio::test]
async fn cpuset_counts_when_it_is_tighter_than_the_quota() {
    let host = Host::new("0::/\n", V2_MOUNT);
    host.write("proc/self/status", "Name:\tapp\nCpus_allowed_list:\t0,2-3\n");
    host.group("", &[("cpu.max", "800000 100000\n")]);
    host.cpu_settles_at(0.7, |seconds| {
        host.run_cpus([0.9, 0.0, 0.6, 0.6], seconds);
        host.spend_v2("", 2.1 * seconds);
    })
    .await;
}

#[tokio::test]
async fn saturated_cpu_reads_one_and_falls_gently_through_the_shedding_bands() {
    let host = Host::new("0::/\n", V2_MOUNT);
    host.group("", &[("cpu.max", "max 100000\n")]);
    let cpu = host.cpu_settles_at(1.0, |seconds| host.run_cpus([1.0; 4], seconds)).await;
    let (idle_from, level) = (Instant::now(), cpu.level());
    until(|| cpu.level() < 0.8).await;
    // At most 0.1 a second. A plain average would be there five times sooner.
    assert!(idle_from.elapsed().as_secs_f64() > (level - 0.8) * 5.0);
}

#[test]
fn memory_is_the_fullest_v2_group_without_what_the_kernel_can_take_back() {
    let host = Host::new("0::/pod/app\n", V2_MOUNT);
    host.group("pod/app", &[("memory.max", "max\n"), ("memory.high", "max\n"), ("memory.current", "400\n")]);
    assert_eq!(host.memory(), 0.1);
    let stat = ("memory.stat", "file 350\nshmem 200\nactive_file 110\ninactive_file 40\nslab_reclaimable 50\n");
    host.group("pod", &[("memory.max", "1000\n"), ("memory.current", "700\n"), stat]);
    assert_eq!(host.memory(), 0.5);
    host.group("pod/app", &[("memory.high", "500\n")]);
    assert_eq!(host.memory(), 0.8);
    host.write("proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: 100 kB\n");
    assert_eq!(host.memory(), 0.9);
}

#[test]
fn files_that_are_read_again_and_again_are_no_pressure() {
    let v2 = Host::new("0::/\n", V2_MOUNT);
    v2.group("", &[("memory.max", "1000"), ("memory.current", "1000"), ("memory.stat", "active_file 850\n")]);
    let v1 = Host::new("4:memory:/\n", "1 0 0:1 / /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
    let stat = ("memory.stat", "active_file 1\ntotal_active_file 850\n");
    v1.group("memory", &[("memory.limit_in_bytes", "1000"), ("memory.usage_in_bytes", "1000"), stat]);
    assert_eq!([v2.memory(), v1.memory()], [0.15; 2]);
}

#[test]
fn memory_obeys_a_v1_limit_on_an_unseen_ancestor() {
    let host = Host::new("4:memory:/a/b\n0::/\n", "1 0 0:1 /a/b /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
    let stat = ("memory.stat", "inactive_file 1\nhierarchical_memory_limit 2000\ntotal_inactive_file 100\n");
    host.group("memory", &[("memory.limit_in_bytes", "9223372036854771712"), ("memory.usage_in_bytes", "1600"), stat]);
    assert_eq!(host.memory(), 0.75);
}

#[tokio::test]
async fn a_changed_limit_is_followed_and_a_lost_signal_reads_zero_until_it_returns() {
    let host = Host::new("0::/\n", V2_MOUNT);
    let memory = host.machine().memory().unwrap();
    host.group("", &[("memory.max", "100"), ("memory.current", "95")]);
    until(|| memory.level() == 0.95).await;
    host.write("proc/meminfo", "");
    host.group("", &[("memory.current", "nonsense")]);
    until(|| memory.level() == 0.0).await;
    host.group("", &[("memory.current", "500")]);
    until(|| memory.level() == 1.0).await;
}

#[test]
fn a_platform_without_the_signal_is_told_so_at_once() {
    let host = Host::new("", "");
    let elsewhere = Machine::under(host.0.join("nothing"));
    let (cpu, memory) = (elsewhere.cpu().unwrap_err(), elsewhere.memory().unwrap_err());
    assert_eq!((cpu.setting(), memory.setting()), ("cpu", "memory"));
    assert!(cpu.to_string().contains("stat") && cpu.to_string().contains("runtime_lag"), "{cpu}");

    host.write("proc/stat", "cpu0 0 0 0 0 0 0 0 0\n");
    assert!(host.machine().cpu().unwrap_err().to_string().contains("counts no CPU time"));
}
