//! The real binary with `--waiting-room`, alone and as several instances on Redis.

#[path = "../../console_harness.rs"]
mod console_harness;
#[path = "../../harness.rs"]
mod harness;

use std::io::{pipe, read_to_string};
use std::process::Command;
use std::time::{Duration, Instant};

use console_harness::Watched;
use harness::{Reply, Server, assert_fails_naming, assert_succeeds_printing, eventually};
use serde_json::Value;
use tower_weir_redis::Redis;
use tower_weir_waiting_room::{Notice, WaitingRoomLayer};
use weir_tests::servers::RedisServer;

const VARIABLE: &str = "WEIR_ROOM_SECRET";
const SECRET: &str = "correct-horse-battery-staple";
const POLICY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/policy.toml");

fn shop(flags: &[&str]) -> Server {
    Server::start_with(|command| command.args(["--waiting-room", "1"]).args(flags).env(VARIABLE, SECRET))
}

fn json(reply: &Reply) -> Value {
    serde_json::from_str(&reply.body).unwrap()
}

/// A client with a cookie jar.
struct Buyer {
    id: String,
    cookie: String,
}

impl Buyer {
    /// Sends new buyers until one has to wait.
    fn in_line(shop: &Server, prefix: &str) -> Self {
        let mut buyers = (0..).map(|id| Self { id: format!("{prefix}-{id}"), cookie: String::new() });
        eventually("a line", || {
            let mut buyer = buyers.next()?;
            (json(&buyer.buy(shop))["reason"] == "waiting_room").then_some(buyer)
        })
    }

    fn buy(&mut self, shop: &Server) -> Reply {
        let headers = [format!("x-user-id: {}", self.id), format!("cookie: {}", self.cookie)];
        let reply = shop.send("POST /buy", &headers.each_ref().map(String::as_bytes), "");
        if let Some(cookie) = reply.header("set-cookie") {
            self.cookie = cookie.split(';').next().unwrap().to_owned();
        }
        reply
    }

    /// Polls each shop in turn until the answer has none of these statuses.
    fn wait_out(&mut self, statuses: &[u16], shops: &[Server]) -> Reply {
        let mut shops = shops.iter().cycle();
        eventually("an answer", || Some(self.buy(shops.next()?)).filter(|reply| !statuses.contains(&reply.status)))
    }
}

/// Waits until it is the room that says "sold out". The checkout says it without a `detail`.
fn await_closed(shop: &Server) {
    let mut ids = 0..;
    eventually("a closed room", || {
        let reply = shop.send_as(&format!("late-{}", ids.next()?), "POST /buy");
        (reply.status == 410 && json(&reply)["reason"] == "sold_out" && json(&reply)["detail"].is_string())
            .then_some(())
    });
}

/// VIPs buy all that is left. Gives the last winner and their answer.
fn sell_out(shop: &Server) -> (String, String) {
    let (mut ids, mut last) = (0.., None);
    eventually("the last item to go", || {
        let id = format!("vip-{}", ids.next()?);
        let reply = shop.send_as(&id, "POST /buy");
        match reply.status {
            200 => last = Some((id, reply.body)),
            410 => return last.take(),
            _ => assert_ne!(json(&reply)["reason"], "waiting_room"),
        }
        None
    })
}

#[test]
fn polls_spend_no_tries_and_end_in_a_ticket_with_a_policy_or_without() {
    for flags in [&[][..], &["--policy", POLICY]] {
        let shops = [Server::start_with(|command| command.args(["--waiting-room=1"]).args(flags).env_remove(VARIABLE))];
        let mut buyer = Buyer::in_line(&shops[0], "buyer");
        assert_eq!(shops[0].send_as("vip-bo", "POST /buy").status, 200);
        assert_eq!(shops[0].send("GET /stock", &[], "").status, 200);
        let bought = buyer.wait_out(&[503], &shops);
        assert_eq!(bought.status, 200, "{bought:?}");
        assert_eq!(buyer.buy(&shops[0]).body, bought.body);
        shops[0].assert_refuses_bad_user_ids("POST /buy");
    }
}

#[test]
fn line_hears_sold_out_at_its_next_poll_and_a_winner_needs_no_cookie() {
    let shop = shop(&["--stock", "20"]);
    let winner = shop.send_as("ada", "POST /buy");
    let mut buyer = Buyer::in_line(&shop, "buyer");
    sell_out(&shop);
    let heard = buyer.buy(&shop);
    assert_eq!((heard.status, &json(&heard)["reason"]), (410, &"sold_out".into()));
    assert_eq!((winner.status, shop.send_as("ada", "POST /buy").body), (200, winner.body));
}

#[test]
fn room_is_first_in_the_console_with_a_policy_or_without() {
    for flags in [&[][..], &["--policy", POLICY]] {
        let layers = Watched::start(&[&["--waiting-room", "7", "--sale", "boots"], flags].concat()).layers();
        assert_eq!((layers.len(), &layers[0]["name"]), (6, &"boots".into()), "{layers:?}");
    }
}

#[test]
fn bad_rate_is_named() {
    for rate in ["0", "-1", "1.5", "many", "", "1000000001", "99999999999999999999999"] {
        assert_fails_naming(&["serve", "--listen", "127.0.0.1:0", "--waiting-room", rate], "--waiting-room");
    }
}

#[tokio::test]
async fn shared_line_needs_a_secret_and_never_logs_it() {
    let redis = RedisServer::start().await;
    let flags = ["--waiting-room", "5", "--redis", &redis.url()];
    let mut serve = Command::new(env!("CARGO_BIN_EXE_flash-sale"));
    serve.args(["serve", "--listen", "127.0.0.1:0"]).args(flags);
    for refusal in [serve.env_remove(VARIABLE).output().unwrap(), serve.env(VARIABLE, "").output().unwrap()] {
        assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains(VARIABLE));
    }
    assert_eq!(redis.run::<u64>(&["DBSIZE"]).await, 0);

    let (log, writer) = pipe().unwrap();
    let shop = Server::start_with(|command| command.args(flags).env(VARIABLE, "hunter2").stderr(writer));
    shop.send_as("ada", "POST /buy");
    drop(shop);
    let log = read_to_string(log).unwrap();
    assert!(log.contains("short enough to guess") && !log.contains("hunter2"), "{log}");
}

#[tokio::test]
async fn instances_share_one_rate_and_honour_each_others_places() {
    let (redis, started) = (RedisServer::start().await, Instant::now());
    let flags = ["--redis", &redis.url()];
    let shops = &[shop(&flags), shop(&flags), shop(&flags)];
    let mut line: Vec<_> = (0..8).map(|id| Buyer::in_line(&shops[id % 3], &id.to_string())).collect();
    let mut turns = shops.iter().cycle();
    eventually("the whole line to buy", || {
        let shop = turns.next()?;
        line.retain_mut(|buyer| buyer.buy(shop).status != 200);
        line.is_empty().then_some(())
    });
    // The room starts with one admission, and a slow machine only makes this easier to meet.
    let sold = 1000 - json(&shops[0].send("GET /stock", &[], ""))["left"].as_u64().unwrap();
    assert!(sold <= started.elapsed().as_secs() + 2, "{sold} in {:?}", started.elapsed());
}

#[tokio::test]
async fn every_instance_closes_knows_the_winners_and_opens_after_a_restock() {
    let redis = [RedisServer::start().await, RedisServer::start().await];
    let sale = ["--sale", "Gummistiefel für \"alle\"", "--redis", &redis[0].url(), "--redis", &redis[1].url()];
    let flags = [&sale[..], &["--stock", "20"]].concat();
    let shops = &[shop(&flags), shop(&flags)];
    let mut buyer = Buyer::in_line(&shops[0], "buyer");
    let mut winner = Buyer::in_line(&shops[1], "winner");
    let ticket = winner.wait_out(&[503], shops).body;
    sell_out(&shops[0]);

    for shop in shops.iter().chain([&shop(&flags)]) {
        await_closed(shop);
        assert_eq!(buyer.buy(shop).status, 410);
        assert_eq!(shop.send_as(&winner.id, "POST /buy").body, ticket);
    }
    let other_sale = shop(&["--sale", "Gummistiefel für dich", "--redis", &redis[0].url()]);
    assert_ne!(other_sale.send_as("ada", "POST /buy").status, 410);

    assert_succeeds_printing(&[&["restock", "1"], &sale[..]].concat(), &["total of 21"]);
    assert_eq!(buyer.wait_out(&[410, 503], shops).status, 200);
    shops.iter().for_each(await_closed);
}

#[tokio::test]
async fn room_that_was_closed_on_stale_news_opens_again() {
    let redis = RedisServer::start().await;
    let shops = [shop(&["--redis", &redis.url()])];
    let mut buyer = Buyer::in_line(&shops[0], "buyer");
    let store = Redis::open(redis.url()).unwrap();
    let stale = WaitingRoomLayer::builder().name("flash-sale").key(tower_weir::key::header("x-user-id"));
    let stale = stale.rate(1, Duration::from_secs(1)).secret(SECRET).store(store).build().unwrap();
    let notice = Notice::new(axum::http::StatusCode::GONE, "sold_out", "");
    weir_tests::servers::eventually("the closing", || async { stale.close(notice.clone()).await.ok() }).await;
    weir_tests::servers::eventually("the opening", || async { (!stale.room_stats().is_closed).then_some(()) }).await;
    assert_eq!(buyer.wait_out(&[410, 503], &shops).status, 200);
}

#[tokio::test]
async fn room_follows_the_stock_after_redis_restarts_and_while_another_server_is_down() {
    let redis = [RedisServer::start_durable().await, RedisServer::start_durable().await];
    let servers = ["--redis", &redis[0].url(), "--redis", &redis[1].url()];
    let shop = shop(&[&servers[..], &["--stock", "1"]].concat());
    let (winner, ticket) = sell_out(&shop);
    await_closed(&shop);

    redis[0].kill();
    redis[0].restart().await;
    weir_tests::servers::eventually("Redis", || async {
        redis[0].try_run::<u64>(&["DEL", "weir:room:1:flash-sale"]).await.ok()
    })
    .await;
    await_closed(&shop);
    eventually("the winner's ticket", || (shop.send_as(&winner, "POST /buy").body == ticket).then_some(()));

    redis[1].kill();
    assert_succeeds_printing(&[&["restock", "5"], &servers[..]].concat(), &[]);
    Buyer::in_line(&shop, "buyer");
}
