use std::{fmt, sync::Arc, time::Duration};

use redis::{FromRedisValue, RedisError, Value};

/// The error for a failed call to Redis. It never contains a password.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
    address: Option<Arc<str>>,
    is_silence: bool,
}

/// The kind of an [`Error`], which tells you whether the command may have run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No connection could be made, or the credentials were rejected. The command was not sent.
    Unreachable,
    /// The call timed out. The command may have run or may still run, but at most once.
    TimedOut,
    /// The connection broke before the reply arrived. The command may have run, but at most once.
    Disconnected,
    /// The server answered with an error. See [`Error::code`].
    Refused,
    /// The command ran, but its reply was not in the expected format.
    UnexpectedReply,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into(), address: None, is_silence: kind == ErrorKind::TimedOut }
    }

    pub(super) fn unreachable(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unreachable, format_args!("cannot connect: {cause}"))
    }

    /// An attempt to connect that was neither answered nor refused.
    pub(super) fn unanswered(waited: Duration) -> Self {
        Self { is_silence: true, ..Self::unreachable(format_args!("no answer within {waited:?}")) }
    }

    /// The command ran, and its writes may not outlive a failover. It has no code, so nothing sends it again.
    pub(super) fn unreplicated(replicas: u32, cause: impl fmt::Display) -> Self {
        let message = format!("wait_for_replicas is {replicas}, and fewer confirmed the call ({cause})");
        Self { is_silence: false, ..Self::new(ErrorKind::TimedOut, message) }
    }

    /// Whether the server wrote nothing because it is a replica, or has lost its own to another primary.
    pub(super) fn suggests_failover(&self) -> bool {
        matches!(self.code(), Some("READONLY" | "MASTERDOWN" | "NOREPLICAS"))
    }

    pub(super) fn is_redirect(&self) -> bool {
        matches!(self.code(), Some("MOVED" | "ASK"))
    }

    /// Whether nothing ran because a slot is on the move or the server is starting, which both end by themselves.
    pub(crate) fn is_passing(&self) -> bool {
        self.is_redirect() || matches!(self.code(), Some("TRYAGAIN" | "LOADING"))
    }

    /// Whether the keys were refused for lying in several slots. Some proxies put `ERR` before the code.
    pub(crate) fn is_cross_slot(&self) -> bool {
        self.refusal().is_some_and(|(code, detail)| code == "CROSSSLOT" || detail.starts_with("CROSSSLOT"))
    }

    /// Whether time ran out, on the command or on the way to a connection.
    #[cfg_attr(not(feature = "stock"), allow(dead_code))]
    pub(crate) fn is_silence(&self) -> bool {
        self.is_silence
    }

    /// The failure of a command that was handed to a connection.
    pub(super) fn of_call(error: &RedisError) -> Self {
        match error.code() {
            Some(code) => Self::new(ErrorKind::Refused, format_args!("{code} {}", error.detail().unwrap_or_default())),
            None => Self::new(ErrorKind::Disconnected, format_args!("the connection broke: {error}")),
        }
    }

    /// The failure of a step towards a connection, as the caller sees it: its own command never left.
    pub(super) fn before_sending(self) -> Self {
        Self { kind: ErrorKind::Unreachable, ..self }
    }

    pub(super) fn at(self, address: &Arc<str>) -> Self {
        Self { address: Some(address.clone()), ..self }
    }

    /// Returns the kind of error, which tells you whether the command may have run.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns the server's error code, such as `OOM`, if the server answered with an error.
    pub fn code(&self) -> Option<&str> {
        self.refusal().map(|(code, _)| code)
    }

    /// The server's error, as its first word and the rest.
    pub(super) fn refusal(&self) -> Option<(&str, &str)> {
        self.message.split_once(' ').filter(|_| self.kind == ErrorKind::Refused)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.address {
            Some(address) => write!(f, "Redis at {address}: {}", self.message),
            None => write!(f, "Redis: {}", self.message),
        }
    }
}

impl std::error::Error for Error {}

pub(super) fn parse<T: FromRedisValue>(reply: Value) -> Result<T, Error> {
    T::from_redis_value(reply).map_err(|error| Error::new(ErrorKind::UnexpectedReply, error))
}
