//! Finding the primary through Sentinel, and leaving it when they replace it.
//!
//! After a planned failover the old primary takes writes for some ten seconds more, and calls itself a primary. Only
//! the sentinels know better. Their events serve just to ask them sooner, so one that is missed does no harm.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{
    future::{FutureExt, select_ok},
    stream::{FuturesUnordered, StreamExt},
};
use redis::Value;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{
    Error, ErrorKind,
    endpoint::{Endpoint, HostAndPort},
    error::parse,
    line::{Line, Status},
};

/// The sentinel that leads a failover says `+switch-master` only once every replica has followed, which can take long.
const EVENTS: [&str; 3] = ["+failover-state-select-slave", "+promoted-slave", "+switch-master"];
const POLL: Duration = Duration::from_secs(1);
const POLL_IN_PROMOTION: Duration = Duration::from_millis(50);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// How long the other sentinels may take after the first answer, and how long if that answer is known to be old.
const GRACE: Duration = Duration::from_millis(100);
const GRACE_AFTER_OLD_NEWS: Duration = Duration::from_secs(1);
/// A promotion takes about a second. One that is stuck must not stop a healthy primary for minutes.
const LONGEST_HOLD: Duration = Duration::from_secs(5);

pub(super) struct Sentinels {
    /// Never empty.
    sentinels: Vec<Endpoint>,
    service: String,
    /// The primary's credentials, database and TLS settings.
    primary: Endpoint,
    /// The newest epoch that any sentinel has shown.
    epoch: AtomicU64,
}

/// What one sentinel believes.
#[derive(Clone)]
struct View {
    primary: HostAndPort,
    /// Rises with each failover.
    epoch: u64,
    is_promoting: bool,
}

impl Sentinels {
    pub(super) fn new(sentinels: Vec<Endpoint>, service: String, primary: Endpoint) -> Arc<Self> {
        Arc::new(Self { sentinels, service, primary, epoch: AtomicU64::new(0) })
    }

    pub(super) async fn open_primary(self: Arc<Self>) -> Result<Line, Error> {
        let views = self.ask_all().await.map_err(Error::before_sending)?;
        let epoch = views.iter().flatten().map(|view| view.epoch).max().unwrap_or_default();
        // Stored, not raised: sentinels that are set up anew count from zero.
        self.epoch.store(epoch, Relaxed);
        let mut newest: Vec<&View> = views.iter().flatten().filter(|view| view.epoch == epoch).collect();
        newest.sort_by(|one, other| one.primary.cmp(&other.primary));
        newest.dedup_by(|one, other| one.primary == other.primary);
        let attempts: Vec<_> = newest.into_iter().map(|view| self.open_named(view.clone()).boxed()).collect();
        let ((mut line, chosen), _) = select_ok(attempts).await.map_err(Error::before_sending)?;

        for (index, view) in views.into_iter().enumerate() {
            let (sentinels, status) = (self.clone(), line.status.clone());
            let mut watcher = Watcher { sentinels, index, status, chosen: chosen.clone(), last: None };
            if let Some(view) = view {
                watcher.note(view);
            }
            line.watchers.spawn(watcher.run());
        }
        Ok(line)
    }

    /// Each sentinel's view, of which at least one is there. A frozen sentinel costs only the grace.
    async fn ask_all(&self) -> Result<Vec<Option<View>>, Error> {
        let mut questions: FuturesUnordered<_> =
            (0..self.sentinels.len())
                .map(|index| async move {
                    Ok::<_, Error>((index, self.ask(&Line::open(&self.sentinels[index]).await?).await?))
                })
                .collect();
        let (mut views, mut failure) = (vec![None; self.sentinels.len()], None);
        let mut deadline: Option<Instant> = None;
        loop {
            let answer = match deadline {
                Some(deadline) => timeout_at(deadline, questions.next()).await.ok().flatten(),
                None => questions.next().await,
            };
            match answer {
                Some(Ok((index, view))) => {
                    let grace = if view.epoch < self.epoch.load(Relaxed) { GRACE_AFTER_OLD_NEWS } else { GRACE };
                    deadline = deadline.into_iter().chain([Instant::now() + grace]).min();
                    views[index] = Some(view);
                }
                Some(Err(error)) => failure = Some(error),
                None => return failure.filter(|_| deadline.is_none()).map_or(Ok(views), Err),
            }
        }
    }

    async fn ask(&self, sentinel: &Line) -> Result<View, Error> {
        // The epoch comes first, so that the address is never older than it. An ACL may allow only the address.
        let fields: HashMap<String, String> =
            match sentinel.send(redis::cmd("SENTINEL").arg("MASTER").arg(&self.service)).await {
                Err(error) if error.kind() == ErrorKind::Refused => HashMap::new(),
                reply => parse(reply?)?,
            };
        let named = sentinel.send(redis::cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&self.service)).await?;
        let Some(primary) = parse::<Option<HostAndPort>>(named)? else {
            return Err(Error::unreachable(format_args!(
                "the sentinel watches no service named {:?}; use the name from its `sentinel monitor` line",
                self.service
            )));
        };
        let state = fields.get("failover-state").map(String::as_str);
        Ok(View {
            primary,
            epoch: fields.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or_default(),
            is_promoting: matches!(state, Some("select_slave" | "send_slaveof_noone" | "wait_promotion")),
        })
    }

    async fn open_named(&self, view: View) -> Result<(Line, View), Error> {
        let line = Line::open(&self.primary.relocate(&view.primary, None)).await?;
        // HELLO tells the role to every user, while ACLs count ROLE and INFO as dangerous.
        let mut hello: HashMap<String, Value> = parse(line.send(redis::cmd("HELLO").arg(3)).await?)?;
        if hello.remove("role").map(parse::<String>).transpose()?.as_deref() == Some("master") {
            return Ok((line, view));
        }
        let (host, port) = view.primary;
        Err(Error::unreachable(format_args!("the sentinel names {host}:{port}, which is not a primary")))
    }
}

/// Follows one sentinel on behalf of one line to the primary.
struct Watcher {
    sentinels: Arc<Sentinels>,
    index: usize,
    status: Arc<Status>,
    /// The view by which the line was opened.
    chosen: View,
    last: Option<View>,
}

impl Watcher {
    async fn run(mut self) {
        while self.follow().await.is_none() && !self.status.is_given_up() {
            sleep(POLL).await;
        }
    }

    /// Goes on until the line is given up, or gives `None` when the sentinel fails.
    async fn follow(&mut self) -> Option<()> {
        let sentinel = timeout(ANSWER_TIMEOUT, subscribe(&self.sentinels.sentinels[self.index])).await.ok()?.ok()?;
        while !self.status.is_given_up() {
            let view = timeout(ANSWER_TIMEOUT, self.sentinels.ask(&sentinel)).await.ok()?.ok()?;
            let pause = if view.is_promoting { POLL_IN_PROMOTION } else { POLL };
            self.note(view);
            _ = timeout(pause, sentinel.pushes.notified()).await;
        }
        Some(())
    }

    fn note(&mut self, view: View) {
        let last = self.last.as_ref().filter(|last| last.primary == self.chosen.primary);
        if view.primary == self.chosen.primary {
            if view.is_promoting != last.is_some_and(|last| last.is_promoting) {
                self.status.hold_until(view.is_promoting.then(|| Instant::now() + LONGEST_HOLD));
            }
        // A sentinel that has named another server all along, under no newer epoch, is merely behind.
        } else if view.epoch > self.chosen.epoch || last.is_some() {
            let (service, (host, port)) = (&self.sentinels.service, &view.primary);
            if !self.status.is_given_up() {
                tracing::info!(service, host, port, "Sentinel names a new primary");
            }
            self.sentinels.epoch.fetch_max(view.epoch, Relaxed);
            self.status.give_up();
        }
        self.last = Some(view);
    }
}

async fn subscribe(sentinel: &Endpoint) -> Result<Line, Error> {
    let line = Line::open(sentinel).await?;
    for event in EVENTS {
        // If an ACL forbids this, polling remains.
        _ = line.send(redis::cmd("SUBSCRIBE").arg(event)).await;
    }
    Ok(line)
}
