//! Two instances of the real binary, on a real Redis server.

mod caller;
#[path = "../../harness.rs"]
mod harness;

use caller::{complete, open, tokens_left};
use harness::{Server, eventually};
use weir_tests::servers::RedisServer;

fn two_instances(redis: &RedisServer) -> [Server; 2] {
    [(); 2].map(|()| Server::start(&["--redis", &redis.url()]))
}

fn await_tokens_left(server: &Server, name: &str, left: u64) {
    eventually("the settlement", || (tokens_left(server, name) == left).then_some(()));
}

#[tokio::test]
async fn instances_share_a_callers_budget() {
    let redis = RedisServer::start().await;
    let [first, second] = two_instances(&redis);
    assert_eq!(complete(&first, "ada", 30, 900).status, 200);
    await_tokens_left(&second, "ada", 970);
    assert_eq!(complete(&second, "ada", 1, 971).status, 429);
    assert_eq!(complete(&second, "ada", 5, 970).status, 200);
    await_tokens_left(&first, "ada", 965);
}

#[tokio::test]
async fn instances_share_the_cap_and_a_hang_up_frees_a_slot_and_the_unsent_tokens() {
    let redis = RedisServer::start().await;
    let servers = two_instances(&redis);
    let mut streams: Vec<_> = (0..8).map(|turn| open(&servers[turn % 2], "pro-ada", 10_000).unwrap()).collect();
    assert_eq!(servers.each_ref().map(|server| open(server, "pro-ada", 1).unwrap_err()), [429, 429]);
    assert_eq!(tokens_left(&servers[0], "pro-ada"), 20_000);

    streams.pop();
    eventually("the refund", || (tokens_left(&servers[0], "pro-ada") > 20_000).then_some(()));
    eventually("the slot", || open(&servers[0], "pro-ada", 1).ok());
}

#[tokio::test]
async fn slots_of_an_instance_that_is_killed_in_mid_stream_return_and_its_reservations_stay() {
    let redis = RedisServer::start().await;
    let [doomed, survivor] = two_instances(&redis);
    let _streams = [(); 2].map(|()| open(&doomed, "ada", 450).unwrap());
    drop(doomed);
    assert_eq!(complete(&survivor, "ada", 1, 1).status, 429);
    eventually("the slots", || (complete(&survivor, "ada", 1, 1).status == 200).then_some(()));
    await_tokens_left(&survivor, "ada", 99);
}

#[tokio::test]
async fn gateway_serves_through_a_restart_of_redis_and_shares_the_cap_again() {
    let redis = RedisServer::start().await;
    let [first, second] = two_instances(&redis);
    let _streams: Vec<_> = (0..8).map(|_| open(&first, "pro-ada", 10_000).unwrap()).collect();
    redis.kill();
    assert_eq!(complete(&second, "bo", 3, 10).status, 200);
    redis.restart().await;

    // Redis has come back empty, so only the running streams' renewals can have told it of them.
    eventually("the cap", || (complete(&second, "pro-ada", 1, 1).status == 429).then_some(()));
    let mut callers = (0..).map(|number| format!("cy-{number}"));
    eventually("a shared budget", || {
        let name = callers.next()?;
        (complete(&first, &name, 5, 5).status == 200 && tokens_left(&second, &name) == 995).then_some(())
    });
}
