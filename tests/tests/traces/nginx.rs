use serde::Deserialize;
use tokio::time::{Instant, sleep_until};
use tower::{Layer, Service};
use tower_weir::{LeakyQueueLayer, key};
use weir_tests::{Backend, MILLISECOND, SECOND, get, reason};

use crate::scenario::{Per, load, micros};

#[derive(Deserialize)]
struct Config {
    rate: u64,
    per: Per,
    burst: u64,
    #[serde(flatten)]
    mode: Mode,
}

#[derive(Deserialize)]
#[serde(tag = "mode", rename_all = "snake_case")]
enum Mode {
    Plain,
    Nodelay,
    Delay { delay: u64 },
}

#[derive(Debug, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
enum Verdict {
    Passed,
    Delayed { delay_us: u64 },
    Rejected,
}

#[tokio::test(start_paused = true)]
async fn leaky_queue_answers_as_nginx_does() {
    for scenario in load::<Config, Verdict>("nginx.jsonl") {
        let Config { rate, per, burst, mode } = scenario.config;
        let undelayed = match mode {
            Mode::Plain => 0,
            Mode::Nodelay => burst,
            Mode::Delay { delay } => delay.min(burst),
        };
        let queue = LeakyQueueLayer::builder()
            .key(key::header("x-client"))
            .rate(rate, per.period())
            .without_delay(undelayed + 1)
            .capacity((burst - undelayed) as usize)
            .max_wait(SECOND * 3600);
        let mut service = queue.build().unwrap().layer(Backend::default());
        let (start, mut replies) = (Instant::now(), Vec::new());
        for step in &scenario.steps {
            sleep_until(start + micros(step.t_us)).await;
            let (sent, reply) = (Instant::now(), service.call(get(&[("x-client", "a")])));
            replies.push(tokio::spawn(async move { (reason(&reply.await.unwrap()), sent.elapsed()) }));
        }
        for (step, reply) in scenario.steps.iter().zip(replies) {
            let (refusal, delay) = reply.await.unwrap();
            let agree = match step.action {
                Verdict::Passed => refusal.is_none() && delay.is_zero(),
                Verdict::Rejected => refusal.is_some() && delay.is_zero(),
                Verdict::Delayed { delay_us } => {
                    refusal.is_none() && !delay.is_zero() && delay.abs_diff(micros(delay_us)) <= MILLISECOND * 20
                }
            };
            assert!(agree, "{} {step:?}: ours is {refusal:?} after {delay:?}", scenario.name);
        }
    }
}
