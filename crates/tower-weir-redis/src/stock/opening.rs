//! Opening a sale exactly once, however many instances try and wherever one of them dies.
//!
//! Each server is first prepared with its share and a random mark. Then each is sealed with the roster of all the
//! marks. From the first seal on nothing is prepared again, and a server that has lost its data cannot match the
//! roster. Last, each is told that all are sealed, so that later instances can start while some are down.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use futures_util::future::join_all;

use super::OpenSaleError;
use super::OpenSaleErrorKind::{self, Mismatch, Missing, Newer, Unavailable};
use crate::{Redis, Script, unique};

static OPEN: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("open.lua")));

/// One server's place in a sale.
pub(super) struct Part {
    pub(super) redis: Redis,
    pub(super) sale: Arc<str>,
    /// The counters and tickets, the winners in order of issue, and the holds in order of expiry.
    pub(super) keys: [String; 3],
    /// What the whole sale opened with.
    pub(super) opening_total: u64,
    /// The items of all restocks, as last heard. Only the first server has any.
    restocked: AtomicU64,
    pub(super) place: usize,
    pub(super) servers: usize,
}

struct Record {
    layout: Option<String>,
    mark: Option<String>,
    roster: Option<String>,
    ready: bool,
}

/// The mark of each part. Without `create`, only a sale that has been opened before opens.
pub(super) async fn open(parts: &[Part], create: bool) -> Result<Vec<String>, OpenSaleError> {
    let look = || join_all(parts.iter().map(|part| part.step("look", "", "")));
    let first_look = look().await;
    if let Some(newer) = first_look.iter().filter_map(|record| record.as_ref().err()).find(|it| it.kind() == &Newer) {
        return Err(newer.clone());
    }
    if first_look.iter().flatten().all(|record| record.roster.is_none()) {
        first_look.into_iter().try_for_each(|record| record.map(drop))?;
        let mut marks = Vec::new();
        for part in parts {
            if !create {
                return Err(part.error(Missing, "has no such sale; open it once before any instance joins it"));
            }
            let mark = format!("{:016x}", unique::number());
            marks.push(part.mark_of(&part.step("prepare", &mark, &part.share().to_string()).await?)?);
        }
        return seal(parts, marks).await;
    }

    // The first look may have reached one server before it was prepared, and another after it was sealed.
    let records = if first_look.iter().flatten().all(|record| record.ready) { first_look } else { look().await };
    let answered = || parts.iter().zip(&records).filter_map(|(part, record)| Some((part, record.as_ref().ok()?)));
    // Other settings explain a server without the sale, so they are reported first.
    for (part, record) in answered().filter(|(_, record)| record.roster.is_some()) {
        part.mark_of(record)?;
    }
    let Some(roster) = answered().find_map(|(_, record)| record.roster.as_ref().filter(|_| record.ready)) else {
        let marks = parts.iter().zip(records).map(|(part, record)| part.mark_of(&record?));
        return seal(parts, marks.collect::<Result<_, _>>()?).await;
    };
    for (part, record) in answered() {
        part.mark_of(record)?;
        part.check_roster(record, roster)?;
    }
    Ok(roster.split(' ').map(str::to_owned).collect())
}

async fn seal(parts: &[Part], marks: Vec<String>) -> Result<Vec<String>, OpenSaleError> {
    let roster = marks.join(" ");
    for step in ["seal", "ready"] {
        for (part, mark) in parts.iter().zip(&marks) {
            part.check_roster(&part.step(step, mark, &roster).await?, &roster)?;
        }
    }
    Ok(marks)
}

impl Part {
    pub(super) fn new(redis: Redis, sale: Arc<str>, opening_total: u64, place: usize, servers: usize) -> Self {
        // With its braces escaped the whole name is the hash tag, so on a Cluster the keys share a slot.
        let tag = sale.replace('%', "%25").replace('{', "%7B").replace('}', "%7D");
        let keys = ["sale", "winners", "holds"].map(|key| format!("weir:stock:1:{{{tag}}}:{key}"));
        Self { redis, sale, keys, opening_total, restocked: AtomicU64::new(0), place, servers }
    }

    /// The first part of an open sale and its mark, with the settings that its server has stored.
    pub(super) async fn find_first(redis: Redis, sale: Arc<str>) -> Result<(Self, String), OpenSaleError> {
        let part = Self::new(redis, sale, 0, 0, 1);
        let Record { layout: Some(layout), mark: Some(mark), ready: true, .. } = part.step("look", "", "").await?
        else {
            return Err(part.error(Missing, "has no such sale; check its name, or open it first"));
        };
        let settings = layout.strip_prefix("server 1 of ").and_then(|rest| {
            let (servers, total) = rest.strip_suffix(" items")?.split_once(" for ")?;
            Some((servers.parse().ok()?, total.parse().ok()?))
        });
        match settings {
            Some((servers, opening_total)) => Ok((Self { servers, opening_total, ..part }, mark)),
            None => Err(part.error(Mismatch, format_args!("was opened as {layout}; give the sale's first server"))),
        }
    }

    pub(super) fn note_restocked(&self, items: u64) {
        self.restocked.fetch_max(items, Relaxed);
    }

    /// The whole sale's total, if this is its first part.
    pub(super) fn total(&self) -> u64 {
        self.opening_total.saturating_add(self.restocked.load(Relaxed))
    }

    async fn step(&self, step: &str, mark: &str, value: &str) -> Result<Record, OpenSaleError> {
        let reply = self.redis.eval(&OPEN, &self.keys, (step, self.layout(), mark, value)).await;
        let (layout, mark, roster, ready, restocked): (_, _, _, Option<String>, Option<u64>) =
            reply.map_err(|error| {
                let kind = if error.code() == Some("FORMAT") { Newer } else { Unavailable };
                OpenSaleError::new(kind, format!("sale {:?} cannot open: {error}", self.sale))
            })?;
        self.note_restocked(restocked.unwrap_or(0));
        Ok(Record { layout, mark, roster, ready: ready.is_some() })
    }

    /// Stored as it stands here.
    fn layout(&self) -> String {
        format!("server {} of {} for {} items", self.place + 1, self.servers, self.opening_total)
    }

    fn share(&self) -> u64 {
        let (place, servers) = (self.place as u64, self.servers as u64);
        self.opening_total / servers + u64::from(place < self.opening_total % servers)
    }

    fn mark_of(&self, record: &Record) -> Result<String, OpenSaleError> {
        match (&record.layout, &record.mark) {
            (Some(layout), Some(mark)) if *layout == self.layout() => Ok(mark.clone()),
            (Some(layout), _) => Err(self.error(
                Mismatch,
                format_args!(
                    "was opened as {layout}, not as {}; give the same total, not counting restocks, and the same \
                     servers in the same order, or another name",
                    self.layout()
                ),
            )),
            (None, _) => Err(self.error(
                Missing,
                "lacks its part of the open sale, which is never filled again; give the servers that it opened with, \
                 restore this one's data, or open a new sale",
            )),
        }
    }

    fn check_roster(&self, record: &Record, roster: &str) -> Result<(), OpenSaleError> {
        if record.roster.as_deref() == Some(roster) && roster.split(' ').count() == self.servers {
            return Ok(());
        }
        Err(self.error(
            Mismatch,
            "was not opened together with the other servers; list each server once, and only those that the sale \
             opened with",
        ))
    }

    fn error(&self, kind: OpenSaleErrorKind, problem: impl Display) -> OpenSaleError {
        OpenSaleError::new(kind, format!("sale {:?}: Redis at {} {problem}", self.sale, self.redis.address()))
    }
}
