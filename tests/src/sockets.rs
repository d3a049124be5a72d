//! A server on loopback that upgrades connections and echoes them, behind concurrency limits.

use std::net::SocketAddr;

use axum::Router;
use axum::extract::Request;
use axum::routing::get;
use http::StatusCode;
use http::header::{CONNECTION, UPGRADE};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tower_weir::ConcurrencyLimitLayer;
use tower_weir::concurrency_limit::UpgradeSlot;

use crate::loopback;

/// Serves behind these limits, innermost first. Each socket keeps its slot until the client closes it.
pub async fn serve(limits: &[&ConcurrencyLimitLayer]) -> SocketAddr {
    let echo = async |slot: UpgradeSlot, request: Request| {
        tokio::spawn(async move {
            let socket = TokioIo::new(hyper::upgrade::on(request).await.expect("an upgrade"));
            let (mut reader, mut writer) = tokio::io::split(socket);
            _ = tokio::io::copy(&mut reader, &mut writer).await;
            drop(slot);
        });
        (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, "echo")])
    };
    let app = Router::new().route("/", get(echo));
    loopback::serve(limits.iter().fold(app, |app, &limit| app.layer(limit.clone()))).await
}

/// Opens a socket with this `x-user` and sees it echo, or gives the status that refused it.
pub async fn open(server: SocketAddr, user: &'static str) -> Result<TokioIo<Upgraded>, u16> {
    let mut request = loopback::request(server, "/");
    for (name, value) in [("connection", "upgrade"), ("upgrade", "echo"), ("x-user", user)] {
        request.headers_mut().insert(name, http::HeaderValue::from_static(value));
    }
    let response = loopback::client().request(request).await.expect("a response");
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(response.status().as_u16());
    }
    let mut socket = TokioIo::new(hyper::upgrade::on(response).await.expect("an upgrade"));
    socket.write_u8(7).await.expect("an open socket");
    assert_eq!(socket.read_u8().await.expect("an echo"), 7);
    Ok(socket)
}
