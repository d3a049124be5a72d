//! Visitors to a waiting room.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use serde_json::Value;
use tower::{Layer, ServiceExt};
use tower_weir::key;
use tower_weir_waiting_room::{WaitingRoomBuilder, WaitingRoomLayer};

use crate::{Backend, SECOND, get, text};

/// A room that lets `rate` visitors in each second, and knows them by `x-user`.
pub fn room(rate: u64) -> WaitingRoomBuilder {
    WaitingRoomLayer::builder().key(key::header("x-user")).rate(rate, SECOND).secret("a secret that tests share")
}

/// A client that keeps its cookie.
#[derive(Clone, Debug)]
pub struct Visitor {
    /// Its key.
    pub name: String,
    /// As `name=value`.
    pub cookie: Option<String>,
}

/// A response, read to its end.
#[derive(Debug)]
pub struct Heard {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: String,
}

impl Visitor {
    /// One who has not been here before.
    pub fn new(name: impl ToString) -> Self {
        Self { name: name.to_string(), cookie: None }
    }

    /// Asks once.
    pub async fn ask(&mut self, room: &WaitingRoomLayer) -> Heard {
        self.ask_with(room, &[]).await
    }

    /// Asks once, with further headers.
    pub async fn ask_with(&mut self, room: &WaitingRoomLayer, headers: &[(&str, &str)]) -> Heard {
        let cookie = self.cookie.as_deref().map(|cookie| ("cookie", cookie));
        let headers: Vec<_> =
            [("x-user", &*self.name)].into_iter().chain(cookie).chain(headers.iter().copied()).collect();
        let response = room.layer(Backend::default()).oneshot(get(&headers)).await.expect("a response");
        let heard =
            Heard { status: response.status(), headers: response.headers().clone(), body: text(response).await };
        if let Some(cookie) = heard.header("set-cookie") {
            self.cookie = cookie.split(';').next().map(str::to_owned);
        }
        heard
    }
}

/// `count` visitors who have each asked once, in turn at each of `rooms`, with what they heard.
pub async fn arrive(rooms: &[WaitingRoomLayer], count: usize) -> Vec<(Visitor, Heard)> {
    let mut visitors = Vec::new();
    for (number, room) in (0..count).zip(rooms.iter().cycle()) {
        let mut visitor = Visitor::new(format!("visitor-{number}"));
        let heard = visitor.ask(room).await;
        visitors.push((visitor, heard));
    }
    visitors
}

impl Heard {
    /// Whether the request got through.
    pub fn is_in(&self) -> bool {
        self.status == StatusCode::OK
    }

    /// A header's text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().expect("text"))
    }

    /// The problem document.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect("JSON")
    }

    /// The position in the problem document.
    pub fn position(&self) -> u64 {
        self.json()["position"].as_u64().expect("a position")
    }

    /// When to ask again.
    pub fn retry_after(&self) -> Duration {
        Duration::from_secs(self.header("retry-after").expect("Retry-After").parse().expect("seconds"))
    }
}
