//! Signals from the machine that runs the tests.

use std::process::Command;
use std::sync::Arc;
use std::{env, fs, thread};

use tower_weir::machine::Machine;
use weir_tests::loopback::until;
use weir_tests::{MILLISECOND, SECOND};

#[tokio::test]
async fn real_cpu_rises_when_every_core_works() {
    let cpu = Machine::new().cpu().unwrap();
    let running = Arc::new(());
    for _ in 0..thread::available_parallelism().unwrap().get() {
        let running = Arc::downgrade(&running);
        thread::spawn(move || {
            while running.strong_count() > 0 {
                thread::yield_now();
            }
        });
    }
    until(|| cpu.level() > 0.4).await;
    assert!(cpu.level() <= 1.0);
}

#[test]
fn real_memory_is_partly_used() {
    let level = Machine::new().memory().unwrap().level();
    assert!(level > 0.0 && level <= 1.0, "{level}");
}

fn samplers() -> usize {
    let names = fs::read_dir("/proc/self/task").unwrap().flatten().flat_map(|task| fs::read(task.path().join("comm")));
    names.filter(|name| name.starts_with(b"weir-")).count()
}

#[tokio::test]
async fn samplers_end_with_their_last_pressure() {
    // Other tests have samplers too, so the count is taken in a process of its own.
    if env::var_os("WEIR_TEST_ALONE").is_none() {
        let arguments = ["--exact", "machine::samplers_end_with_their_last_pressure"];
        let alone = Command::new(env::current_exe().unwrap()).args(arguments).env("WEIR_TEST_ALONE", "1").output();
        let report = String::from_utf8(alone.unwrap().stdout).unwrap();
        return assert!(report.contains(" 1 passed"), "{report}");
    }
    let machine = Machine::new();
    let memory = machine.memory().unwrap();
    let all = machine.cpu().unwrap().max(memory.clone()).max(machine.runtime_lag(MILLISECOND, SECOND).unwrap());
    until(|| samplers() == 3).await;
    drop(all);
    until(|| samplers() == 1).await;
    drop(memory);
    until(|| samplers() == 0).await;
}
