//! An operator with the token, and layers to steer.

use axum::Router;
use axum::body::Body;
use http::request::Builder;
use http::{HeaderMap, Request};
use serde_json::Value;
use tower::{Layer, ServiceExt};
use tower_weir::{AnyLayer, Quota, RateLimitLayer, key};
use tower_weir_console::{Console, ConsoleBuilder};
use weir_tests::{Backend, SECOND, get, send, text};

pub(crate) const TOKEN: &str = "correct-horse-battery";

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Reply {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).expect(&self.text)
    }

    #[track_caller]
    pub(crate) fn assert_problem(&self, status: u16, reason: &str, naming: &str) {
        assert_eq!((self.status, self.json()["reason"].as_str()), (status, Some(reason)), "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(self.json()["detail"].as_str().unwrap().contains(naming), "{}", self.text);
    }
}

pub(crate) struct Operator(pub(crate) Router);

impl Operator {
    pub(crate) fn of(console: ConsoleBuilder) -> Self {
        weir_tests::log::start();
        Self(console.build().unwrap().router())
    }

    /// One layer in the stack "shop", and its id.
    pub(crate) async fn of_layer(layer: impl Into<AnyLayer>) -> (Self, String) {
        let operator = Self::of(console().layer("shop", layer).most_refused_keys(10));
        let id = operator.ids().await.remove(0);
        (operator, id)
    }

    pub(crate) async fn send(&self, request: Builder, body: impl Into<Body>) -> Reply {
        let response = self.0.clone().oneshot(request.body(body.into()).unwrap()).await.unwrap();
        Reply { status: response.status().as_u16(), headers: response.headers().clone(), text: text(response).await }
    }

    pub(crate) async fn status(&self) -> Value {
        let reply = self.send(signed(Request::get("/api/v1/status")), ()).await;
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.json()
    }

    pub(crate) async fn first_layer(&self) -> Value {
        self.status().await["layers"][0].take()
    }

    pub(crate) async fn ids(&self) -> Vec<String> {
        let status = self.status().await;
        status["layers"].as_array().unwrap().iter().map(|layer| layer["id"].as_str().unwrap().into()).collect()
    }

    pub(crate) async fn try_change(&self, id: &str, control: &str, body: impl ToString) -> Reply {
        self.send(signed(json_post(&format!("/api/v1/layers/{id}/{control}"))), body.to_string()).await
    }

    pub(crate) async fn look_up(&self, id: &str, text: &str) -> Value {
        let reply = self.try_change(id, "look_up", serde_json::json!({ "text": text })).await;
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.json()
    }

    /// The setting before and after.
    pub(crate) async fn change(&self, id: &str, control: &str, body: Value) -> [String; 2] {
        let reply = self.try_change(id, control, body).await;
        assert_eq!(reply.status, 200, "{}", reply.text);
        ["before", "after"].map(|side| reply.json()[side].as_str().unwrap().into())
    }
}

pub(crate) fn console() -> ConsoleBuilder {
    Console::builder().token(TOKEN)
}

pub(crate) fn signed(request: Builder) -> Builder {
    request.header("authorization", format!("Bearer {TOKEN}"))
}

pub(crate) fn json_post(path: &str) -> Builder {
    Request::post(path).header("content-type", "application/json")
}

/// One request an hour for each `x-user`.
pub(crate) fn per_user(name: &str) -> RateLimitLayer {
    RateLimitLayer::builder().name(name).key(key::header("x-user")).quota(hourly(1)).build().unwrap()
}

pub(crate) fn hourly(count: u64) -> Quota {
    Quota::exact(count, 3600 * SECOND)
}

/// The status of one request by `user`.
pub(crate) async fn visit(layer: &RateLimitLayer, user: &str) -> u16 {
    send(&layer.layer(Backend::default()), get(&[("x-user", user)])).await.unwrap().status().as_u16()
}

#[track_caller]
pub(crate) fn assert_has(object: &Value, fields: Value) {
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(object.get(name), Some(value), "{name} of {object}");
    }
}
