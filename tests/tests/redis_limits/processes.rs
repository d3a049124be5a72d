//! Four processes share "2 in 5 s" and "1000 a day" for each user and route. Each is this test binary, run again.

use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, thread};

use futures_util::future::join_all;
use http::Request;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tower::Layer;
use tower_weir::rate_limit::WhenStoreDown;
use tower_weir::{Key, Quota, RateLimitLayer};
use tower_weir_redis::{Redis, RedisLimits};
use weir_tests::servers::{PATIENCE, RedisServer};
use weir_tests::{Backend, SECOND, send};

use crate::rig::{DAY, TestClock};

const URL: &str = "WEIR_TEST_LIMITS_URL";
const REPORT: &str = "passed ";
const CALLERS: [(&str, &str); 3] = [("ann", "/buy"), ("ann", "/search"), ("bob", "/buy")];

/// For each line of input, which holds a time in seconds, sends two requests as each caller and tells how many passed.
async fn serve(url: &str, on_test_clock: bool) {
    let (redis, clock) = (Redis::open(url).unwrap(), TestClock::default());
    let layer = RateLimitLayer::builder()
        .name("api")
        .key_fn(|head| Some(Key::from((head.headers().get("x-user")?.as_bytes(), head.uri().path()))))
        .quota(Quota::exact(2, SECOND * 5))
        .quota(Quota::fixed_window(1000, DAY))
        .store(if on_test_clock { clock.store(redis) } else { RedisLimits::new(redis) })
        .store_timeout(PATIENCE)
        .remember_refusals(Duration::ZERO)
        .when_store_down(WhenStoreDown::Refuse);
    let service = layer.build().unwrap().layer(Backend::default());
    let mut orders = BufReader::new(tokio::io::stdin()).lines();
    while let Some(time) = orders.next_line().await.unwrap() {
        clock.set(Duration::from_secs(time.parse().unwrap()));
        let burst = async |(user, route): (&str, &str)| {
            let request = |_| send(&service, Request::get(route).header("x-user", user).body(()).unwrap());
            let statuses = join_all((0..2).map(request)).await.into_iter().map(|reply| reply.unwrap().status());
            statuses.inspect(|&status| assert!(status == 200 || status == 429)).filter(|&status| status == 200).count()
        };
        println!("\n{REPORT}{:?}", join_all(CALLERS.map(&burst)).await);
    }
}

struct Fleet(Vec<(Child, Lines<BufReader<ChildStdout>>)>);

impl Fleet {
    fn start(server: &RedisServer) -> Self {
        let start = |_| {
            let mut command = Command::new(env::current_exe().unwrap());
            command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env(URL, server.url());
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
            let output = BufReader::new(child.stdout.take().unwrap()).lines();
            (child, output)
        };
        Self((0..4).map(start).collect())
    }

    /// Has all the processes send at once, and sums what passed for each caller.
    async fn burst(&mut self, second: u64) -> [u64; 3] {
        for (child, _) in &mut self.0 {
            child.stdin.as_mut().unwrap().write_all(format!("{second}\n").as_bytes()).await.unwrap();
        }
        let mut sums = [0; 3];
        for (_, output) in &mut self.0 {
            let passed: [u64; 3] = loop {
                if let Some(report) = output.next_line().await.unwrap().expect("a live process").strip_prefix(REPORT) {
                    break serde_json::from_str(report).unwrap();
                }
            };
            sums = std::array::from_fn(|caller| sums[caller] + passed[caller]);
        }
        sums
    }
}

#[tokio::test]
async fn four_processes_pass_two_in_each_5_s_until_the_days_1000_are_spent() {
    if let Ok(url) = env::var(URL) {
        return serve(&url, true).await;
    }
    let server = RedisServer::start().await;
    let mut fleet = Fleet::start(&server);
    for (second, passed) in [(0, 2), (4, 0)].into_iter().chain((1..500).map(|round| (round * 5, 2))) {
        assert_eq!(fleet.burst(second).await, [passed; 3], "at {second} s");
    }
    for (second, passed) in [(2500, 0), (86_399, 0), (86_400, 2)] {
        assert_eq!(fleet.burst(second).await, [passed; 3], "at {second} s");
    }
}

#[tokio::test]
async fn four_processes_pass_two_in_5_s_of_the_servers_clock() {
    if let Ok(url) = env::var(URL) {
        return serve(&url, false).await;
    }
    let server = RedisServer::start().await;
    let (mut fleet, start, mut sums) = (Fleet::start(&server), Instant::now(), [0; 3]);
    while sums.iter().any(|&sum| sum < 4) {
        let passed = fleet.burst(0).await;
        sums = std::array::from_fn(|caller| sums[caller] + passed[caller]);
        let most = 2 * (1 + start.elapsed().as_secs() / 5);
        assert!(sums.iter().all(|sum| (2..=most).contains(sum)), "{sums:?} after {:?}", start.elapsed());
        assert!(start.elapsed() < PATIENCE, "the quota never returned");
        tokio::time::sleep(SECOND / 20).await;
    }
}
