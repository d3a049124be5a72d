use std::fmt;

use redis::{Arg, Cmd, ToRedisArgs};

/// Lua source and its hash, for [`Redis::eval`](crate::Redis::eval). Make it once, as in a `LazyLock`.
#[derive(Clone)]
pub struct Script {
    source: String,
    hash: String,
}

impl Script {
    /// Hashes `source`. No server sees it before its first call.
    pub fn new(source: impl Into<String>) -> Self {
        let source = source.into();
        Self { hash: redis::Script::new(&source).get_hash().to_owned(), source }
    }

    pub(super) fn by_hash(&self, keys: &[impl AsRef<[u8]>], arguments: &impl ToRedisArgs) -> Cmd {
        // Room for a usual call, which would otherwise grow several times.
        let mut command = Cmd::with_capacity(8 + keys.len(), 256 + 128 * keys.len());
        command.arg("EVALSHA").arg(&self.hash).arg(keys.len());
        for key in keys {
            command.arg(key.as_ref());
        }
        command.arg(arguments);
        command
    }

    /// The same call, with the source in place of the hash.
    pub(super) fn in_full(&self, by_hash: &Cmd) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(&self.source);
        for argument in by_hash.args_iter().skip(2) {
            if let Arg::Simple(bytes) = argument {
                command.arg(bytes);
            }
        }
        command
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Script").field(&self.hash).finish()
    }
}
