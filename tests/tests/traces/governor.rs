use serde::Deserialize;
use tokio::time::Instant;
use tower_weir::{Quota, RateLimiter, Reason};

use crate::scenario::{Per, load, micros};

#[derive(Deserialize)]
struct Config {
    rate: u64,
    per: Per,
    burst: u64,
}

#[derive(Debug, Deserialize)]
struct Check {
    n: u64,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
enum Answer {
    Allowed { remaining: u64 },
    Denied { wait_us: u64 },
    Never,
}

#[tokio::test(start_paused = true)]
async fn token_bucket_answers_as_governor_does() {
    for scenario in load::<Config, Check>("gcra.jsonl") {
        let Config { rate, per, burst } = scenario.config;
        let limiter =
            RateLimiter::builder().quota(Quota::token_bucket(rate, per.period()).burst(burst)).build().unwrap();
        let start = Instant::now();
        for step in &scenario.steps {
            step.arrive(start).await;
            let recorded = match step.action.answer {
                Answer::Allowed { remaining } => Ok(remaining),
                Answer::Denied { wait_us } => Err((Reason::RateExceeded, Some(micros(wait_us)))),
                Answer::Never => Err((Reason::CostTooHigh, None)),
            };
            // With a key and without, the state is kept in different places.
            for key in [tower_weir::Key::from(()), "alice".into()] {
                let ours = (limiter.try_acquire(key, step.action.n).map(|()| limiter.status(key)[0].remaining))
                    .map_err(|refused| (refused.reason(), refused.retry_after()));
                assert_eq!(ours, recorded, "{} {key:?} {step:?}", scenario.name);
            }
        }
    }
}
