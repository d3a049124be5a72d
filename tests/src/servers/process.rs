use std::{
    fs::{self, File},
    net::{Ipv4Addr, TcpListener, UdpSocket},
    path::Path,
    process::{Child, Command, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
};

use tempfile::TempDir;

use super::eventually;

/// A loopback TCP port that stays a test's own even while nothing listens on it.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number marks it as taken for every test process.
    _claim: UdpSocket,
}

impl Port {
    /// Picks one below the range from which the system serves outgoing connections and port 0.
    pub fn reserve() -> Self {
        let claim = |number| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            let _no_spawning = spawning();
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _claim: claim })
        };
        (0..1000).find_map(|_| claim(fastrand::u16(12_000..32_000))).expect("a free loopback port")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }
}

/// A child holds copies of our sockets until it execs, which would keep a port busy after its probe has closed.
fn spawning() -> MutexGuard<'static, ()> {
    static SPAWNING: Mutex<()> = Mutex::new(());
    SPAWNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A server's process, with a port and a directory that last through restarts.
#[derive(Debug)]
pub struct Process {
    program: String,
    arguments: Vec<String>,
    /// What the server logs once it listens.
    ready: &'static [&'static str],
    child: Mutex<Option<Child>>,
    port: Port,
    directory: TempDir,
}

impl Process {
    pub(super) async fn start(
        program: String,
        ready: &'static [&'static str],
        arguments: impl FnOnce(u16, &Path) -> Vec<String>,
    ) -> Self {
        let (port, directory) = (Port::reserve(), TempDir::new().unwrap());
        let arguments = arguments(port.number(), directory.path());
        let process = Self { program, arguments, ready, child: Mutex::new(None), port, directory };
        process.restart().await;
        process
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// `127.0.0.1:port`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    /// Its working directory.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Ends it with SIGKILL, and waits until it is gone.
    pub fn kill(&self) {
        if let Some(mut child) = self.child().take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// Kills it if it runs, starts it on the same port and directory, and waits until it listens.
    pub async fn restart(&self) {
        self.kill();
        let path = self.directory().join("output.log");
        let log = File::create(&path).unwrap();
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).current_dir(self.directory());
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let spawned = {
            let _no_probing = spawning();
            command.spawn()
        };
        *self.child() = Some(
            spawned.unwrap_or_else(|error| panic!("cannot start {} ({error}); tests/run installs it", self.program)),
        );

        eventually("the server listens", || async {
            let exit = self.child().as_mut().and_then(|child| child.try_wait().unwrap());
            let log = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
            assert!(exit.is_none(), "{} ended at once:\n{log}", self.program);
            let announced = self.ready.is_empty() || self.ready.iter().any(|line| log.contains(line));
            (announced && tokio::net::TcpStream::connect(self.address()).await.is_ok()).then_some(())
        })
        .await;
    }

    /// Stops it with SIGSTOP: its sockets stay open, and nothing answers.
    pub fn freeze(&self) {
        self.signal("STOP");
    }

    /// Lets it go on after [`freeze`](Self::freeze).
    pub fn thaw(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        let id = self.child().as_ref().expect("a running server").id();
        let _no_probing = spawning();
        // The shell's own `kill`, since a slim system has no such program.
        let status = Command::new("sh").arg("-c").arg(format!("kill -s {name} {id}")).status().unwrap();
        assert!(status.success(), "cannot send SIG{name}");
    }

    fn child(&self) -> MutexGuard<'_, Option<Child>> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
