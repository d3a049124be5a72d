//! What the examples' tests share: the real binary as a child process, and a plain HTTP client.

#![allow(dead_code, reason = "each example's tests use a part")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Output, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

const BINARY: &str = env!(concat!("CARGO_BIN_EXE_", env!("CARGO_PKG_NAME")));
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs the binary to its end, with the 256 open files that macOS allows by default.
pub(crate) fn run(arguments: &[&str]) -> Output {
    Command::new("sh").args(["-c", r#"ulimit -n 256 && exec "$0" "$@""#, BINARY]).args(arguments).output().unwrap()
}

pub(crate) fn assert_succeeds_printing(arguments: &[&str], expected: &[&str]) {
    let output = run(arguments);
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}\n{}", String::from_utf8_lossy(&output.stderr));
    assert!(expected.iter().all(|text| printed.contains(text)), "{printed}");
}

pub(crate) fn assert_fails_naming(arguments: &[&str], culprit: &str) {
    let output = run(arguments);
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{arguments:?} ended with {}", output.status);
    assert!(complaint.contains(culprit), "{complaint}");
}

/// Asks until there is an answer.
pub(crate) fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(20));
    }
}

/// `target` is a method and a path, and each header a whole line.
pub(crate) fn send(address: SocketAddr, target: &str, headers: &[&[u8]], body: &str) -> Reply {
    // HTTP/1.0, so that the body is all that follows the head.
    let mut request = format!("{target} HTTP/1.0\r\ncontent-length: {}\r\n", body.len()).into_bytes();
    request.extend(headers.iter().flat_map(|header| header.iter().chain(b"\r\n")));
    request.extend(format!("\r\n{body}").bytes());

    let mut connection = TcpStream::connect(address).unwrap();
    connection.set_read_timeout(Some(PATIENCE)).unwrap();
    connection.write_all(&request).unwrap();
    let mut response = String::new();
    connection.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").expect(&response);
    Reply { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
}

/// `serve` on a free port, until this is dropped.
pub(crate) struct Server {
    process: Child,
    pub(crate) address: SocketAddr,
}

impl Server {
    pub(crate) fn start(flags: &[&str]) -> Self {
        Self::start_with(|command| command.args(flags))
    }

    pub(crate) fn start_with(prepare: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let mut command = Command::new(BINARY);
        let mut process =
            prepare(command.args(["serve", "--listen", "127.0.0.1:0"])).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim_end().strip_prefix("listening on http://").expect(&line).parse().unwrap();
        Self { process, address }
    }

    pub(crate) fn send(&self, target: &str, headers: &[&[u8]], body: &str) -> Reply {
        send(self.address, target, headers, body)
    }

    pub(crate) fn send_as(&self, user: &str, target: &str) -> Reply {
        self.send(target, &[format!("x-user-id: {user}").as_bytes()], "")
    }

    pub(crate) fn assert_refuses_bad_user_ids(&self, target: &str) {
        let too_long = format!("x-user-id: {}", "a".repeat(257));
        let cases: [(&[&[u8]], &str); 5] = [
            (&[], "missing_key"),
            (&[b"x-user-id:"], "missing_key"),
            (&[b"x-user-id: \xff\xfe"], "malformed_key"),
            (&[b"x-user-id: ada", b"x-user-id: bo"], "malformed_key"),
            (&[too_long.as_bytes()], "malformed_key"),
        ];
        for (headers, reason) in cases {
            let reply = self.send(target, headers, "");
            assert!(reply.status == 400 && reply.body.contains(reason), "{headers:?}: {reply:?}");
        }
    }

    pub(crate) fn assert_stops_on_ctrl_c(mut self) {
        let kill = Command::new("sh").args(["-c", &format!("kill -INT {}", self.process.id())]).status().unwrap();
        assert!(kill.success());
        let status = eventually("the server to stop", || self.process.try_wait().unwrap());
        assert!(status.success(), "{status}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    head: String,
    pub(crate) body: String,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

#[test]
fn ctrl_c_right_after_the_listening_line_is_a_clean_exit() {
    let server = Server::start(&[]);
    assert_ne!(server.address.port(), 0);
    server.assert_stops_on_ctrl_c();
}

#[test]
fn stalled_client_cannot_hold_up_the_exit() {
    let server = Server::start(&[]);
    let mut stalled = TcpStream::connect(server.address).unwrap();
    stalled.write_all(b"P").unwrap();
    server.assert_stops_on_ctrl_c();
}

#[test]
fn bad_flag_is_named() {
    assert_fails_naming(&["serve", "--listen", "nowhere"], "--listen");
    assert_fails_naming(&["serve", "--colour"], "--colour");
}

#[test]
fn address_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_fails_naming(&["serve", "--listen", &address], &address);
}
