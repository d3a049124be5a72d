//! Reloads while requests flow on several threads.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use http::Response;
use tokio::task::yield_now;
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::{Reason, Rejection};
use weir_tests::get;
use weir_tests::loopback::until;

use crate::rig::{api, daily, layer, names};

const RELOADS: usize = 100;
const CALLERS: usize = 16;
const MOST_WORKERS: usize = 4;

/// It mostly grows, and now and then falls below what has been spent.
fn budget(round: usize) -> usize {
    if round % 7 == 6 { 10 } else { 50 * (round + 1) }
}

/// The budget and the workers change each time. The other five layers come and go in every combination.
fn policy(round: usize) -> String {
    let optional = [
        "[stacks.api.degrade]\ntime_budget = '1h'".to_owned(),
        format!("[[stacks.api.rate_limit]]\nkey = 'user'\n{}", daily(1_000_000_000)),
        "[stacks.api.priority_shed]\npressure = 'dial'".to_owned(),
        format!("[stacks.api.circuit_breaker]\ncount_window = {}", 10 + round),
        format!("[stacks.api.leaky_queue]\nrate = {{ count = {}, per = '1s' }}\nmax_wait = '1h'", 5000 + round),
    ];
    let present = optional.into_iter().enumerate().filter(|(bit, _)| (round * 11) >> bit & 1 == 1);
    api(&format!(
        "{}
         [[stacks.api.rate_limit]]
         name = 'budget'
         {}
         [stacks.api.concurrency_limit]
         limit = {}
         queue = {{ capacity = {}, max_wait = '1h' }}",
        present.map(|(_, table)| table + "\n").collect::<String>(),
        daily(budget(round)),
        1 + round % MOST_WORKERS,
        CALLERS + round,
    ))
}

#[derive(Default)]
struct Tally {
    allowed: AtomicUsize,
    served: AtomicUsize,
    running: AtomicUsize,
    answered: AtomicUsize,
    is_over: AtomicBool,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn hundred_reloads_fail_no_request_and_admit_none_extra() {
    let tally = Arc::new(Tally { allowed: budget(0).into(), ..Tally::default() });
    let backend = service_fn({
        let tally = tally.clone();
        move |_| {
            let tally = tally.clone();
            async move {
                assert!(tally.served.fetch_add(1, SeqCst) < tally.allowed.load(SeqCst), "over the budget");
                assert!(tally.running.fetch_add(1, SeqCst) < MOST_WORKERS, "over the concurrency limit");
                yield_now().await;
                tally.running.fetch_sub(1, SeqCst);
                Ok::<_, Infallible>(Response::new(String::new()))
            }
        }
    });
    let loaded = names().load(&policy(0)).unwrap();
    let service = loaded.stack("api").unwrap().layer(backend);
    let callers = [(); CALLERS].map(|()| {
        let (service, tally) = (service.clone(), tally.clone());
        tokio::spawn(async move {
            while !tally.is_over.load(SeqCst) {
                let response = service.clone().oneshot(get(&[("x-user", "ada")])).await.unwrap();
                if response.status() != 200 {
                    let refusal = response.extensions().get::<Rejection>().unwrap();
                    assert_eq!((refusal.layer(), refusal.reason()), ("budget", Reason::RateExceeded));
                }
                tally.answered.fetch_add(1, SeqCst);
                yield_now().await;
            }
        })
    });

    let has_failed = || callers.iter().any(|caller| caller.is_finished());
    for round in 1..=RELOADS {
        tally.allowed.fetch_max(budget(round), SeqCst);
        loaded.reload(&policy(round)).unwrap();
        let answered = tally.answered.load(SeqCst);
        until(|| has_failed() || tally.answered.load(SeqCst) > answered + CALLERS).await;
    }
    until(|| has_failed() || tally.served.load(SeqCst) == budget(RELOADS)).await;
    tally.is_over.store(true, SeqCst);
    for caller in callers {
        caller.await.unwrap();
    }

    let (stats, workers) = (layer(&loaded, "budget").stats(), layer(&loaded, "api.concurrency_limit").stats());
    assert_eq!((loaded.generation(), stats.admitted), (1 + RELOADS as u64, budget(RELOADS) as u64));
    assert_eq!(stats.admitted + stats.refused, tally.answered.load(SeqCst) as u64);
    assert!(stats.refused > 0 && workers.waited > 0);
    assert_eq!((workers.in_flight, workers.waiting), (0, 0));
}
