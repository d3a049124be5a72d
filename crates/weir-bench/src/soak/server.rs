//! The `flash-sale` binary as a child process, watched from outside.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::Outcome;

/// Stops when it is dropped.
pub(super) struct Server(Child);

impl Server {
    pub(super) fn start(binary: &Path, stock: u64, policy: Option<&Path>) -> Outcome<(Self, SocketAddr)> {
        let mut command = Command::new(binary);
        command.args(["serve", "--listen", "127.0.0.1:0", "--stock", &stock.to_string()]).stdout(Stdio::piped());
        command.args(policy.into_iter().flat_map(|file| [Path::new("--policy"), file]));
        // Each wave would log that shedding began.
        command.stderr(Stdio::null());
        let mut server = Self(command.spawn().map_err(|error| {
            format!("cannot start {} ({error}); build flash-sale, or give its path with --server", binary.display())
        })?);
        let mut line = String::new();
        BufReader::new(server.0.stdout.as_mut().ok_or("the server has no output")?).read_line(&mut line)?;
        let address = line.trim_end().strip_prefix("listening on http://").and_then(|address| address.parse().ok());
        let address = address.filter(|address: &SocketAddr| address.ip().is_loopback());
        Ok((server, address.ok_or_else(|| format!("the server did not listen on loopback; try {command:?}"))?))
    }

    /// Leaves out pages of the binary, which the kernel drops and reads back as it likes.
    pub(super) fn resident_kib(&self) -> Outcome<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let figure = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        Ok(figure.ok_or("the server has ended")?.parse()?)
    }

    pub(super) fn descriptors(&self) -> Outcome<usize> {
        Ok(std::fs::read_dir(format!("/proc/{}/fd", self.0.id()))?.count())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
