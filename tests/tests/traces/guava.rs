use serde::Deserialize;
use tokio::time::Instant;
use tower_weir::{Quota, RateLimiter};
use weir_tests::SECOND;

use crate::scenario::{load, micros};

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Config {
    Bursty { rate: f64 },
    WarmingUp { rate: f64, warmup_us: u64, cold_factor: f64 },
}

#[derive(Debug, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Call {
    Reserve { permits: u64, wait_us: u64 },
    TryAcquire { permits: u64, timeout_us: u64, wait_us: Option<u64> },
    SetRate { rate: f64 },
}

fn quota(config: &Config, rate: f64) -> Quota {
    let (count, period) = ((rate * 1e6).round() as u64, SECOND * 1_000_000);
    match *config {
        Config::Bursty { .. } => Quota::smooth(count, period),
        Config::WarmingUp { warmup_us, cold_factor, .. } => {
            Quota::warming_up(count, period, micros(warmup_us)).cold_factor(cold_factor)
        }
    }
}

#[tokio::test(start_paused = true)]
async fn smooth_and_warming_up_answer_as_guava_does() {
    for scenario in load::<Config, Call>("guava.jsonl") {
        let (Config::Bursty { rate } | Config::WarmingUp { rate, .. }) = scenario.config;
        let limiter = RateLimiter::builder().quota(quota(&scenario.config, rate)).build().unwrap();
        let start = Instant::now();
        for step in &scenario.steps {
            step.arrive(start).await;
            let (reserved, recorded) = match step.action {
                Call::Reserve { permits, wait_us } => (limiter.reserve((), permits), Some(wait_us)),
                Call::TryAcquire { permits, timeout_us, wait_us } => {
                    (limiter.reserve_within((), permits, micros(timeout_us)), wait_us)
                }
                Call::SetRate { rate } => {
                    limiter.set_quotas([quota(&scenario.config, rate)]).unwrap();
                    continue;
                }
            };
            let ours = reserved.ok().map(|reservation| reservation.delay());
            let agree = match (ours, recorded) {
                (Some(ours), Some(wait_us)) => ours.abs_diff(micros(wait_us)) <= micros(scenario.exact_drift_us + 1),
                (ours, recorded) => ours.is_none() && recorded.is_none(),
            };
            assert!(agree, "{} {step:?}: ours is {ours:?}", scenario.name);
        }
    }
}
