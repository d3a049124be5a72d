//! One request on a connection of its own, by a client who may hang up.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::Outcome;

const PATIENCE: Duration = Duration::from_secs(30);
/// Several times what an order takes when it need not queue.
const SHORT_PATIENCE: Duration = Duration::from_millis(60);
const MAX_REPLY_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum HangUp {
    Never,
    WhileSending,
    WhileWaiting,
    BeforeReading,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Ticket(u64),
    SoldOut,
    Limited,
    /// A 503, from the shedder or a queue.
    Overloaded,
    LeftSending,
    LeftWaiting,
    LeftUnread,
}

#[derive(Deserialize)]
struct Sold {
    ticket: u64,
}

#[derive(Deserialize)]
pub(super) struct StockLevel {
    pub(super) total: u64,
    pub(super) left: u64,
}

pub(super) async fn buy(server: SocketAddr, buyer: &str, hang_up: HangUp) -> Outcome<Fate> {
    let request = format!("POST /buy HTTP/1.1\r\nhost: shop\r\nconnection: close\r\nx-user-id: {buyer}\r\n\r\n");
    if hang_up == HangUp::WhileSending {
        let _connection = send(server, &request[..request.len() - 5]).await?;
        sleep(SHORT_PATIENCE).await;
        return Ok(Fate::LeftSending);
    }
    let connection = send(server, &request).await?;
    let patience = if hang_up == HangUp::WhileWaiting { SHORT_PATIENCE } else { PATIENCE };
    let has_answer = timeout(patience, connection.peek(&mut [0])).await.is_ok();
    match (hang_up, has_answer) {
        (HangUp::WhileWaiting, false) => return Ok(Fate::LeftWaiting),
        (HangUp::BeforeReading, true) => return Ok(Fate::LeftUnread),
        _ => {}
    }
    let reply = receive(&connection).await?;
    match reply.split(' ').nth(1) {
        Some("200") => Ok(Fate::Ticket(body_of::<Sold>(&reply)?.ticket)),
        Some("410") => Ok(Fate::SoldOut),
        Some("429") => Ok(Fate::Limited),
        Some("503") => Ok(Fate::Overloaded),
        _ => Err(format!("{buyer} was answered {reply:?}").into()),
    }
}

pub(super) async fn stock_level(server: SocketAddr) -> Outcome<StockLevel> {
    let connection = send(server, "GET /stock HTTP/1.1\r\nhost: shop\r\nconnection: close\r\n\r\n").await?;
    body_of(&receive(&connection).await?)
}

async fn send(server: SocketAddr, request: &str) -> Outcome<TcpStream> {
    let connection = timeout(PATIENCE, TcpStream::connect(server)).await??;
    connection.writable().await?;
    match connection.try_write(request.as_bytes())? == request.len() {
        true => Ok(connection),
        false => Err("a new connection did not take one short request".into()),
    }
}

async fn receive(connection: &TcpStream) -> Outcome<String> {
    let (mut reply, mut length) = (vec![0; MAX_REPLY_BYTES], 0);
    loop {
        timeout(PATIENCE, connection.readable()).await.map_err(|_| format!("no answer came in {PATIENCE:?}"))??;
        match connection.try_read(&mut reply[length..]) {
            Ok(0) => return Ok(String::from_utf8_lossy(&reply[..length]).into_owned()),
            Ok(read) => length += read,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
    }
}

fn body_of<T: DeserializeOwned>(reply: &str) -> Outcome<T> {
    let body = reply.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str(body).ok());
    Ok(body.ok_or_else(|| format!("the server answered {reply:?}"))?)
}
