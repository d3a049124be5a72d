//! The backlog's store, on a Stream.
//!
//! It uses no consumer group. A group hands jobs to several readers at once, and replay must keep their order, so
//! one instance holds a lease and reads from the front.

mod gauge;

use std::{
    fmt::{self, Display},
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use redis::{FromRedisValue, ToRedisArgs, Value};
use tokio::sync::Semaphore;
use tower_weir_backlog::{
    BacklogError, DeadLetter, JobId,
    store::{Limits, Position, Store, StoreFuture, Usage, Waiting},
};

use self::gauge::Gauge;
use crate::{ConfigError, Redis, Script, durability, unique};

/// The `1` is the version of both the names and what they hold.
const PREFIX: &str = "weir:backlog:1";
const LONGEST_NAME: usize = 128;

const SOURCE: &str = include_str!("backlog.lua");
/// Redis refuses this one, before it starts, when its memory is full.
static GROWING: LazyLock<Script> = LazyLock::new(|| Script::new(format!("#!lua\n{SOURCE}")));
/// This one always runs, so that a full Redis can drain.
static DRAINING: LazyLock<Script> = LazyLock::new(|| Script::new(format!("#!lua flags=allow-oom\n{SOURCE}")));

/// A store that keeps a backlog's jobs in Redis, so that several instances share them.
///
/// Every instance can submit jobs. One instance replays them, and another takes over if that one dies.
///
/// A stored job is only as durable as your Redis. Run it with `appendonly yes`, `appendfsync always` and
/// `maxmemory-policy noeviction`. When Redis first answers, the store logs a warning for each of these settings that
/// has another value.
///
/// ```
/// use tower_weir_backlog::Backlog;
/// use tower_weir_redis::{Redis, RedisBacklog};
///
/// let store = RedisBacklog::new(Redis::open("redis://127.0.0.1:6379")?, "reviews")?;
/// let builder = Backlog::<String>::builder().store(store);
/// # Ok::<(), tower_weir_redis::ConfigError>(())
/// ```
pub struct RedisBacklog {
    redis: Redis,
    /// For the changes that a user is told of. Replay does not wait for replicas, so it goes on without them.
    replicated: Redis,
    name: String,
    keys: [String; 5],
    /// What the lease holds while it is ours.
    instance: String,
    has_sought_lead: AtomicBool,
    has_read_settings: AtomicBool,
    gauge: Gauge,
    is_down: AtomicBool,
    /// The one question that may wait for a Redis that is down.
    probe: Semaphore,
}

impl RedisBacklog {
    /// Creates a store for the backlog that all instances with this `name` share. It does no I/O.
    ///
    /// It fails unless the name has 1 to 128 characters, all of them ASCII letters, digits or `-_.:/`.
    pub fn new(redis: Redis, name: impl Into<String>) -> Result<Self, ConfigError> {
        let name = name.into();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:/".contains(&byte);
        if !(1..=LONGEST_NAME).contains(&name.len()) || !name.bytes().all(is_plain) {
            let problem = format_args!("cannot be used; give 1 to {LONGEST_NAME} ASCII letters, digits and -_.:/");
            return Err(ConfigError::new(format_args!("backlog {name:?}"), "name", problem));
        }
        Ok(Self {
            replicated: redis.clone(),
            redis,
            keys: ["line", "dead", "dead-ids", "state", "lead"].map(|part| format!("{PREFIX}:{{{name}}}:{part}")),
            instance: format!("{:016x}{:016x}", unique::number(), unique::number()),
            name,
            has_read_settings: AtomicBool::new(false),
            has_sought_lead: AtomicBool::new(false),
            gauge: Gauge::default(),
            is_down: AtomicBool::new(false),
            probe: Semaphore::new(1),
        })
    }

    /// Reports a job as stored only after this many replicas have confirmed it. The default is 0.
    ///
    /// If they do not confirm it in time, the call fails with `Unavailable`. Set this to the primary's number of
    /// replicas, and a failover loses no stored job.
    #[must_use]
    pub fn wait_for_replicas(self, replicas: u32) -> Self {
        Self { replicated: self.redis.with_replicas(replicas), ..self }
    }

    async fn run<T: FromRedisValue>(
        &self,
        redis: &Redis,
        script: &Script,
        operation: impl ToRedisArgs,
    ) -> Result<(T, Usage), BacklogError> {
        let began = self.gauge.mark();
        let reply = redis.eval::<(u64, u64, u64, u64, Value)>(script, &self.keys, operation).await;
        self.is_down.store(reply.as_ref().is_err_and(|error| error.code().is_none() || error.is_passing()), Relaxed);
        let (revision, waiting, dead, bytes, answer) = reply.map_err(|error| match error.code() {
            Some("OOM") => BacklogError::StorageFull { cause: error.to_string() },
            _ => unavailable(error),
        })?;
        let mut usage = Usage::default();
        (usage.waiting, usage.dead, usage.bytes) = (waiting, dead, bytes);
        self.gauge.record(began, revision, usage);
        Ok((T::from_redis_value(answer).map_err(unavailable)?, usage))
    }

    async fn warn_of_settings_once(&self) {
        if !self.has_read_settings.swap(true, Relaxed) {
            for warning in durability::warnings(&self.redis, &self.keys[0], "jobs").await {
                tracing::warn!(backlog = self.name, "{warning}");
            }
        }
    }

    fn ask<'a, T: FromRedisValue + Send>(&'a self, operation: impl ToRedisArgs + Send + 'a) -> StoreFuture<'a, T> {
        Box::pin(async move { Ok(self.run(&self.redis, &DRAINING, operation).await?.0) })
    }
}

impl Store for RedisBacklog {
    fn push(&self, id: JobId, payload: Vec<u8>, limits: Limits) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            let push = ("push", id.to_string(), payload, limits.jobs, limits.bytes);
            match self.run::<Option<String>>(&self.replicated, &GROWING, push).await?.0.as_deref() {
                None => Ok(()),
                Some("max_jobs") => Err(BacklogError::Full { setting: "max_jobs", limit: limits.jobs }),
                Some(_) => Err(BacklogError::Full { setting: "max_bytes", limit: limits.bytes }),
            }
        })
    }

    fn has_waiting(&self) -> StoreFuture<'_, bool> {
        Box::pin(async move {
            // Each direct run asks this first, and a healthy feature must not pay a timeout for each.
            let probe = self.is_down.load(Relaxed).then(|| self.probe.try_acquire());
            let _probe = probe.transpose().map_err(|_| unavailable("Redis has yet to answer again"))?;
            let ((), usage) = self.run(&self.redis, &DRAINING, "look").await?;
            self.warn_of_settings_once().await;
            Ok(usage.waiting > 0)
        })
    }

    fn lead(&self, term: Duration) -> StoreFuture<'_, bool> {
        self.has_sought_lead.store(true, Relaxed);
        let milliseconds = u32::try_from(term.as_nanos().div_ceil(1_000_000)).unwrap_or(u32::MAX).max(1);
        self.ask(("lead", &self.instance, milliseconds))
    }

    fn next(&self, after: Option<Position>) -> StoreFuture<'_, Option<Waiting>> {
        let low = after.map_or("-".to_owned(), |after| format!("({}", entry_id(after)));
        Box::pin(async move {
            let entry: Option<(String, String, Vec<u8>)> = self.ask(("next", low)).await?;
            let waiting = |(entry, id, payload): (String, String, _)| {
                Ok(Waiting::new(position(&entry)?, id.parse().map_err(unavailable)?, payload))
            };
            entry.map(waiting).transpose()
        })
    }

    fn complete(&self, position: Position) -> StoreFuture<'_, ()> {
        self.ask(("complete", entry_id(position)))
    }

    fn bury(&self, position: Position, reason: String) -> StoreFuture<'_, ()> {
        self.ask(("bury", entry_id(position), reason))
    }

    fn dead_letters(&self, after: Option<JobId>, limit: usize) -> StoreFuture<'_, Vec<DeadLetter>> {
        let low = after.map_or("-".to_owned(), |after| format!("({after}"));
        Box::pin(async move {
            let limit = u32::try_from(limit).unwrap_or(u32::MAX);
            let letters: Vec<Value> = self.ask(("dead_letters", low, limit)).await?;
            let letter = |letter| {
                let (id, payload, reason): (String, _, _) = redis::from_redis_value(letter).map_err(unavailable)?;
                Ok(DeadLetter::new(id.parse().map_err(unavailable)?, payload, reason))
            };
            letters.into_iter().map(letter).collect()
        })
    }

    fn retry(&self, id: JobId) -> StoreFuture<'_, bool> {
        Box::pin(async move { Ok(self.run(&self.replicated, &DRAINING, ("retry", id.to_string())).await?.0) })
    }

    fn discard(&self, id: JobId) -> StoreFuture<'_, bool> {
        Box::pin(async move { Ok(self.run(&self.replicated, &DRAINING, ("discard", id.to_string())).await?.0) })
    }

    fn usage(&self) -> Usage {
        self.gauge.usage()
    }

    fn close(&self) -> StoreFuture<'_, ()> {
        if self.has_sought_lead.load(Relaxed) {
            self.ask(("resign", &self.instance))
        } else {
            Box::pin(async { Ok(()) })
        }
    }
}

impl fmt::Debug for RedisBacklog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisBacklog").field("name", &self.name).field("redis", &self.redis).finish_non_exhaustive()
    }
}

fn unavailable(cause: impl Display) -> BacklogError {
    BacklogError::Unavailable { cause: cause.to_string() }
}

/// A Stream entry's id is two 64-bit numbers, which are the halves of a position.
fn entry_id(Position(bits): Position) -> String {
    format!("{}-{}", bits >> 64, bits as u64)
}

fn position(entry_id: &str) -> Result<Position, BacklogError> {
    let half = |text: &str| text.parse::<u64>().map(u128::from).map_err(unavailable);
    let (milliseconds, sequence) = entry_id.split_once('-').unwrap_or_default();
    Ok(Position((half(milliseconds)? << 64) | half(sequence)?))
}
