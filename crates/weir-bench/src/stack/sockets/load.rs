//! The load on two servers. It runs in a process of its own, and calls only loopback.
//!
//! It must cost less than the server does, so it writes prepared bytes. It also never sleeps: waking it would be work
//! for the server's core, and would make the layers look cheaper.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::REVIEWS;
use crate::Outcome;
use crate::rounds::median;

const CONNECTIONS: usize = 64;
const USERS: usize = 10_000;
/// Some milliseconds, so that the machine's speed rarely changes within a pair of rounds.
const ROUND: usize = 8 * CONNECTIONS;
const WARM_UP: Duration = Duration::from_millis(500);
const COUNTED: Duration = Duration::from_millis(5500);
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Tally {
    /// The second server's median rate, and before it that rate times the median ratio of a pair of rounds.
    pub(super) per_second: [f64; 2],
    /// Sent to each server, warm-up included.
    pub(super) requests_each: u64,
    pub(super) lasted: Duration,
}

/// Standing connections to one server, each with at most one request under way.
struct Client {
    connections: Vec<TcpStream>,
    requests: Vec<String>,
    sent: usize,
}

impl Client {
    fn connect(port: u16) -> Outcome<Self> {
        let connect = |_| {
            let connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
            connection.set_nodelay(true)?;
            connection.set_nonblocking(true)?;
            Ok(connection)
        };
        let connections = (0..CONNECTIONS).map(connect).collect::<Outcome<_>>()?;
        Ok(Self { connections, requests: (0..USERS).map(request_of).collect(), sent: 0 })
    }

    /// Requests a second.
    fn round(&mut self) -> Outcome<f64> {
        let (start, mut buffer) = (Instant::now(), [0; 1024]);
        for turn in 0..ROUND + CONNECTIONS {
            let mut connection = &self.connections[turn % CONNECTIONS];
            if turn >= CONNECTIONS {
                await_reviews(connection, &mut buffer, start + PATIENCE)?;
            }
            if turn < ROUND {
                connection.write_all(self.requests[self.sent % USERS].as_bytes())?;
                self.sent += 1;
            }
        }
        Ok(ROUND as f64 / start.elapsed().as_secs_f64())
    }
}

fn request_of(user: usize) -> String {
    format!(
        "GET /products/42/reviews HTTP/1.1\r\nhost: shop.example\r\nuser-agent: shop-app/4.2\r\n\
         accept: application/json\r\naccept-encoding: gzip\r\nx-user-id: user-{user}\r\n\r\n"
    )
}

/// Reads one reply, which must be the handler's own.
fn await_reviews(mut connection: impl Read, buffer: &mut [u8], give_up: Instant) -> Outcome {
    let mut length = 0;
    while !(buffer[..length].starts_with(b"HTTP/1.1 200 ") && buffer[..length].ends_with(REVIEWS.as_bytes())) {
        match connection.read(&mut buffer[length..]) {
            Ok(read @ 1..) => length += read,
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
            Err(_) if Instant::now() < give_up => std::hint::spin_loop(),
            _ => return Err(format!("the server answered {:?}", String::from_utf8_lossy(&buffer[..length])).into()),
        }
    }
    Ok(())
}

/// The rates of pairs of rounds. The servers take turns to go first.
fn pairs_for(time: Duration, clients: &mut [Client; 2]) -> Outcome<Vec<[f64; 2]>> {
    let (start, mut pairs) = (Instant::now(), Vec::new());
    while start.elapsed() < time {
        for order in [[0, 1], [1, 0]] {
            let mut rates = [0.0; 2];
            for who in order {
                rates[who] = clients[who].round()?;
            }
            pairs.push(rates);
        }
    }
    Ok(pairs)
}

/// Sends the load, and prints its tally.
pub(crate) fn send(ours: u16, bare: u16) -> Outcome {
    let mut clients = [Client::connect(ours)?, Client::connect(bare)?];
    let start = Instant::now();
    pairs_for(WARM_UP, &mut clients)?;
    let pairs = pairs_for(COUNTED, &mut clients)?;
    let ratio = median(pairs.iter().map(|[ours, bare]| ours / bare).collect());
    let bare = median(pairs.iter().map(|[_, bare]| *bare).collect());
    let requests_each = clients[0].sent as u64;
    let tally = Tally { per_second: [bare * ratio, bare], requests_each, lasted: start.elapsed() };
    println!("{}", serde_json::to_string(&tally)?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_handlers_own_200_passes() {
        let passes = |head: &str, body: &str| {
            await_reviews(head.as_bytes().chain(body.as_bytes()), &mut [0; 1024], Instant::now()).is_ok()
        };
        assert!(passes("HTTP/1.1 200 OK\r\n\r\n", REVIEWS));
        assert!(!passes("HTTP/1.1 200 OK\r\nx-degraded: fallback\r\n\r\n", "[]"));
        assert!(!passes("HTTP/1.1 503 Service Unavailable\r\n\r\n", REVIEWS));
    }
}
