//! The tokio runtime's lag.

use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Builder;
use tower::{Layer, ServiceExt};
use tower_weir::machine::Machine;
use tower_weir::{Pressure, Priority, PriorityShedLayer, Reason};
use weir_tests::loopback::until;
use weir_tests::{Backend, MILLISECOND, SECOND, get, reason};

fn lag() -> Pressure {
    Machine::new().runtime_lag(20 * MILLISECOND, 100 * MILLISECOND).unwrap()
}

fn block_until_it_reads(lag: &Pressure, level: f64) {
    let start = Instant::now();
    while lag.level() != level {
        assert!(start.elapsed() < 60 * SECOND, "{lag:?}");
        thread::sleep(MILLISECOND);
    }
}

#[tokio::test]
async fn a_blocked_runtime_sheds_ordinary_requests_and_then_recovers() {
    let lag = lag();
    let shed = PriorityShedLayer::builder()
        .pressure(lag.clone())
        .classify(|head| if head.headers().contains_key("vip") { Priority::HIGH } else { Priority::NORMAL })
        .build()
        .unwrap()
        .layer(Backend::default());
    block_until_it_reads(&lag, 2.0);
    assert_eq!(reason(&shed.clone().oneshot(get(&[])).await.unwrap()), Some(Reason::Shed));
    assert_eq!(reason(&shed.oneshot(get(&[("vip", "1")])).await.unwrap()), None);
    until(|| lag.level() < 0.5).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_backlog_of_short_tasks_in_a_workers_own_queue_is_lag() {
    let lag = lag();
    tokio::spawn(async {
        for _ in 0..100 {
            tokio::spawn(async {
                loop {
                    thread::sleep(MILLISECOND);
                    tokio::task::yield_now().await;
                }
            });
        }
    });
    until(|| lag.level() > 1.5).await;
}

#[test]
fn a_runtime_that_has_shut_down_has_no_lag() {
    let runtime = Builder::new_current_thread().build().unwrap();
    let lag = runtime.block_on(async { lag() });
    block_until_it_reads(&lag, 2.0);
    drop(runtime);
    block_until_it_reads(&lag, 0.0);
}

#[test]
fn no_runtime_and_wrong_times_are_clear_errors() {
    let problem = |busy_at, full_at| Machine::new().runtime_lag(busy_at, full_at).unwrap_err().to_string();
    assert!(problem(MILLISECOND, SECOND).contains("no tokio runtime"));
    assert!(problem(SECOND, SECOND).contains("make the second time longer"));
    assert!(problem(Duration::ZERO, SECOND).contains("is 0"));
}
