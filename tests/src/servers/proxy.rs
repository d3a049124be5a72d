use std::{
    io,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicU16, AtomicU64, Ordering::SeqCst},
    },
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};

/// A TCP proxy before a loopback server, which can lose replies.
#[derive(Debug)]
pub struct Proxy {
    port: u16,
    faults: Arc<Faults>,
    task: JoinHandle<()>,
}

#[derive(Debug, Default)]
struct Faults {
    server_port: AtomicU16,
    replies_to_cut: AtomicU64,
    replies_cut: AtomicU64,
    connections: AtomicU64,
    /// Connections numbered below this carry no more replies.
    silent_below: AtomicU64,
}

impl Proxy {
    /// Starts one that passes everything to the server on `server_port`.
    pub async fn start(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let faults = Arc::new(Faults { server_port: server_port.into(), ..Faults::default() });
        let shared = faults.clone();
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                relays.spawn(relay(client, shared.connections.fetch_add(1, SeqCst), shared.clone()));
            }
        });
        Self { port, faults, task }
    }

    /// `127.0.0.1:port`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Its address as a Redis URL.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Passes new connections to another server. The open ones stay where they are.
    pub fn lead_to(&self, server_port: u16) {
        self.faults.server_port.store(server_port, SeqCst);
    }

    /// Closes a connection in place of passing on the next reply, so the command has run and its caller cannot know.
    ///
    /// Make one call first, or the reply that is cut is a handshake's or a `NOSCRIPT`.
    pub fn cut_next_reply(&self) {
        self.faults.replies_to_cut.fetch_add(1, SeqCst);
    }

    /// How many replies it has cut.
    pub fn replies_cut(&self) -> u64 {
        self.faults.replies_cut.load(SeqCst)
    }

    /// Keeps the present connections open and swallows their replies from now on. New connections work.
    pub fn silence_open_connections(&self) {
        self.faults.silent_below.store(self.connections(), SeqCst);
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> u64 {
        self.faults.connections.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(mut client: TcpStream, number: u64, faults: Arc<Faults>) -> io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, faults.server_port.load(SeqCst))).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let replies = async {
        let mut buffer = vec![0; 16 * 1024];
        loop {
            let length = from_server.read(&mut buffer).await?;
            if length == 0 {
                return Ok(());
            }
            if faults.replies_to_cut.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
                faults.replies_cut.fetch_add(1, SeqCst);
                return Ok(());
            }
            if number >= faults.silent_below.load(SeqCst) {
                to_client.write_all(&buffer[..length]).await?;
            }
        }
    };
    tokio::select! {
        ended = tokio::io::copy(&mut from_client, &mut to_server) => ended.map(drop),
        ended = replies => ended,
    }
}
