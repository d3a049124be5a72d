use std::ops::Deref;

use super::Process;

/// A `memcached`. Its address, and the ways to break it, are those of its [`Process`].
#[derive(Debug)]
pub struct Memcached(Process);

impl Memcached {
    /// Starts one with the default settings.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// Starts one with further command-line arguments.
    pub async fn start_with(extra: &[&str]) -> Self {
        let arguments = |port: u16, _: &_| {
            // It refuses to run as root without `-u`, which it ignores for anyone else.
            let fixed = ["-l", "127.0.0.1", "-p", &port.to_string(), "-U", "0", "-t", "2", "-u", "nobody"];
            fixed.iter().chain(extra).map(ToString::to_string).collect()
        };
        Self(Process::start("memcached".into(), &[], arguments).await)
    }
}

impl Deref for Memcached {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.0
    }
}
