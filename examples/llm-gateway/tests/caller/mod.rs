//! A caller of the gateway, who can leave a stream open or hang up on it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::{Reply, Server};

fn body(words: usize, max_tokens: u64) -> String {
    json!({ "prompt": "word ".repeat(words), "max_tokens": max_tokens }).to_string()
}

pub(crate) fn post(server: &Server, name: &str, body: &str) -> Reply {
    server.send("POST /v1/completions", &[format!("authorization: Bearer {name}").as_bytes()], body)
}

/// Reads the whole stream.
pub(crate) fn complete(server: &Server, name: &str, words: usize, max_tokens: u64) -> Reply {
    post(server, name, &body(words, max_tokens))
}

pub(crate) fn tokens_left(server: &Server, name: &str) -> u64 {
    let reply = server.send("GET /v1/usage", &[format!("authorization: Bearer {name}").as_bytes()], "");
    serde_json::from_str::<Value>(&reply.body).unwrap()["tokens_left"].as_u64().expect(&reply.body)
}

/// A stream of `tokens` that has sent its first, or else the status of its refusal. Dropping it hangs up.
pub(crate) fn open(server: &Server, name: &str, tokens: u64) -> Result<TcpStream, u16> {
    let (mut connection, body) = (TcpStream::connect(server.address).unwrap(), body(tokens as usize, tokens));
    let head = format!("POST /v1/completions HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer {name}");
    write!(connection, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut lines = BufReader::new(&connection).lines().map(Result::unwrap);
    match lines.next().unwrap()[9..12].parse().unwrap() {
        200 => assert!(lines.any(|line| line == "data: word")),
        status => return Err(status),
    }
    Ok(connection)
}
