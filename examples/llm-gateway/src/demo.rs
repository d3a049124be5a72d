//! Starts the gateway on loopback, calls it as its customers would, and checks what they are charged.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::body::Body;
use axum::http::{Request, Response, StatusCode, header::AUTHORIZATION};
use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use tower::BoxError;

use crate::app;
use crate::server::Server;

struct Gateway(Client<HttpConnector, Body>, SocketAddr);

impl Gateway {
    async fn send(&self, name: &str, method: &str, path: &str, body: String) -> Result<Response<Body>, BoxError> {
        let request = Request::builder().method(method).uri(format!("http://{}{path}", self.1));
        let request = request.header(AUTHORIZATION, format!("Bearer {name}")).body(body.into())?;
        Ok(self.0.request(request).await?.map(Body::new))
    }

    async fn complete(&self, name: &str, words: usize, max_tokens: u64) -> Result<Response<Body>, BoxError> {
        let body = json!({ "prompt": "word ".repeat(words), "max_tokens": max_tokens });
        self.send(name, "POST", "/v1/completions", body.to_string()).await
    }

    async fn tokens_left(&self, name: &str) -> Result<u64, BoxError> {
        let usage = self.send(name, "GET", "/v1/usage", String::new()).await?.into_body().collect().await?;
        let usage: Value = serde_json::from_slice(&usage.to_bytes())?;
        Ok(usage["tokens_left"].as_u64().ok_or("the usage has no tokens_left")?)
    }

    /// Starts twenty long streams at once, and counts those that are let in.
    async fn streams_admitted(&self, name: &str, max_tokens: u64) -> Result<usize, BoxError> {
        let replies = try_join_all((0..20).map(|_| self.complete(name, 1000, max_tokens))).await?;
        Ok(replies.iter().filter(|reply| reply.status() == StatusCode::OK).count())
    }
}

pub(crate) async fn run() -> Result<(), BoxError> {
    let server = Server::start((Ipv4Addr::LOCALHOST, 0).into(), app::router(None)?).await?;
    let gateway = Gateway(Client::builder(TokioExecutor::new()).build_http(), server.address);
    println!("A stand-in model echoes prompts at http://{}\n", server.address);
    let mut checks = Vec::new();

    gateway.complete("ada", 30, 500).await?.into_body().collect().await?;
    let left = gateway.tokens_left("ada").await?;
    checks.push((left == 970, format!("ada reserves 500 of her 1000 tokens and is sent 30: {left} are left")));

    let mut stream = gateway.complete("bo", 900, 900).await?.into_body();
    stream.frame().await.transpose()?;
    let during = gateway.tokens_left("bo").await?;
    drop(stream);
    let mut left = during;
    for _ in 0..100 {
        if left == during {
            tokio::time::sleep(Duration::from_millis(50)).await;
            left = gateway.tokens_left("bo").await?;
        }
    }
    checks.push((
        during == 100 && left > 100,
        format!("bo reserves 900, which leaves {during}, and hangs up: {left} are left"),
    ));

    for (name, max_tokens, allowed) in [("cy", 400, 2), ("pro-di", 400, 8), ("eve", 600, 1)] {
        let admitted = gateway.streams_admitted(name, max_tokens).await?;
        checks
            .push((admitted == allowed, format!("{name} starts 20 streams of {max_tokens} tokens: {admitted} let in")));
    }

    let status = gateway.complete("flo", 1, 1001).await?.status();
    checks.push((status == StatusCode::BAD_REQUEST, format!("flo asks for more than an hour's tokens: {status}")));

    checks.iter().for_each(|(held, outcome)| println!("{:<7}{outcome}", if *held { "ok" } else { "BROKEN" }));
    checks.iter().all(|(held, _)| *held).then_some(()).ok_or_else(|| "a check failed".into())
}
