//! What the shops' tests share: a shop with its console, and the tests of `--console` and `--crowd`.

#![allow(dead_code, reason = "each example's tests use a part")]

use std::io::{BufRead, BufReader, pipe};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use serde_json::Value;

use crate::harness::{Reply, Server, assert_fails_naming, eventually, send};

const VARIABLE: &str = "WEIR_CONSOLE_TOKEN";

pub(crate) struct Watched {
    pub(crate) shop: Server,
    console: SocketAddr,
    token: String,
}

impl Watched {
    pub(crate) fn start(flags: &[&str]) -> Self {
        Self::start_with(|command| command.args(flags).env_remove(VARIABLE))
    }

    fn start_with(prepare: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let (log, writer) = pipe().unwrap();
        let shop = Server::start_with(|command| prepare(command.args(["--console", "127.0.0.1:0"]).stderr(writer)));
        let mut lines = BufReader::new(log).lines().map_while(Result::ok);
        let line = lines.find_map(|line| Some(line.strip_prefix("console on http://")?.to_owned())).unwrap();
        // The shop must never wait for room in the pipe.
        std::thread::spawn(|| lines.for_each(drop));
        let (console, token) = line.split_once(" with the token ").unwrap();
        Self { shop, console: console.parse().unwrap(), token: token.into() }
    }

    fn ask(&self, target: &str, body: &str) -> Reply {
        let token = format!("authorization: Bearer {}", self.token);
        send(self.console, target, &[token.as_bytes(), b"content-type: application/json"], body)
    }

    pub(crate) fn layers(&self) -> Vec<Value> {
        let status: Value = serde_json::from_str(&self.ask("GET /api/v1/status", "").body).unwrap();
        status["layers"].as_array().unwrap().clone()
    }

    pub(crate) fn change(&self, layer: &str, control: &str, body: &str) {
        let reply = self.ask(&format!("POST /api/v1/layers/{layer}/{control}"), body);
        assert_eq!(reply.status, 200, "{reply:?}");
    }
}

#[test]
fn crowd_reaches_every_layer_and_ends_with_ctrl_c() {
    let watched = Watched::start(&["--crowd"]);
    assert!(watched.layers().len() >= 3);
    eventually("the crowd", || {
        watched.layers().iter().all(|layer| layer["admitted"].as_u64() > Some(20)).then_some(())
    });
    watched.shop.assert_stops_on_ctrl_c();
}

#[test]
fn token_is_random_unless_the_environment_gives_one_which_is_not_printed() {
    assert_ne!(Watched::start(&[]).token, Watched::start(&[]).token);

    let token = "from-the-environment";
    let mut watched = Watched::start_with(|command| command.env(VARIABLE, token));
    assert_eq!(watched.token, format!("in ${VARIABLE}"));
    assert_eq!(watched.ask("GET /api/v1/status", "").status, 401);
    watched.token = token.into();
    assert_eq!(watched.ask("GET /api/v1/status", "").status, 200);
    assert_eq!(watched.shop.send("GET /api/v1/status", &[], "").status, 404);
}

#[test]
fn bad_console_or_crowd_setting_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_fails_naming(&["serve", "--listen", "127.0.0.1:0", "--console", &address], "--console");
    assert_fails_naming(&["serve", "--listen", "0.0.0.0:0", "--crowd"], "--crowd");
}
