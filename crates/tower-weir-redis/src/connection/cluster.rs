//! Routing by hash slot. A command is sent again only after an answer which proves that it did not run.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::{FutureExt, select_ok};
use parking_lot::Mutex;
use redis::Cmd;
use tokio::time::Instant;

use super::{
    Error, ErrorKind,
    endpoint::{Endpoint, HostAndPort},
    latest::Latest,
    node::{CallOptions, Node, Reply, Target},
    slots::{self, Member, Row},
};

const MOST_REDIRECTS: usize = 5;
/// Slots are read again at most this often, however many calls fail.
const SHORTEST_MAP_LIFE: Duration = Duration::from_millis(100);
/// No call fails when a replica joins, yet it must be known before the nodes that it replaces are gone.
const BETWEEN_SURVEYS: Duration = Duration::from_secs(30);
const LONGEST_QUESTION: Duration = Duration::from_secs(3);
const NODES_ASKED_FOR_SLOTS: usize = 5;

pub(super) struct Cluster {
    /// The credentials and TLS settings of nodes that are not seeds.
    model: Endpoint,
    /// Never empty.
    seeds: HashMap<HostAndPort, Arc<Node>>,
    /// The other primaries and replicas of the latest map, and whatever a redirect has named since.
    discovered: Mutex<HashMap<HostAndPort, Arc<Node>>>,
    map: Latest<SlotMap>,
    next_survey: Mutex<Instant>,
}

struct SlotMap {
    /// In order of slot, and never empty.
    ranges: Vec<SlotRange>,
    read_at: Instant,
    doubted: AtomicBool,
}

struct SlotRange {
    last: u16,
    place: HostAndPort,
    node: Arc<Node>,
}

impl SlotMap {
    fn is_good(&self) -> bool {
        !self.doubted.load(Relaxed) || self.read_at.elapsed() < SHORTEST_MAP_LIFE
    }

    /// For a slot that nobody serves, any node gives the fitting error.
    fn owner(&self, slot: u16) -> &SlotRange {
        &self.ranges[self.ranges.partition_point(|range| range.last < slot).min(self.ranges.len() - 1)]
    }
}

/// Doubts the map unless it is disarmed, so that a call abandoned on a frozen node counts too.
struct Doubt<'a>(Option<&'a SlotMap>);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        if let Some(map) = self.0 {
            map.doubted.store(true, Relaxed);
        }
    }
}

impl Cluster {
    pub(super) fn new(model: Endpoint, seeds: HashMap<HostAndPort, Arc<Node>>) -> Arc<Self> {
        let next_survey = Mutex::new(Instant::now() + BETWEEN_SURVEYS);
        Arc::new(Self { model, seeds, discovered: Mutex::default(), map: Latest::new(), next_survey })
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        key: &[u8],
        command: &Cmd,
        options: CallOptions,
    ) -> Result<Reply, Error> {
        let (map, slot) = (self.map().await?, slots::of_key(key));
        let error = match self.send_by(&map, slot, command, options).await {
            Err(error) if error.kind() == ErrorKind::Unreachable || disowns_slot(&error) => error,
            reply => return reply,
        };
        // A node that has been removed or replaced cannot say where its slots went.
        match self.map().await {
            Ok(new) if !Arc::ptr_eq(&new.owner(slot).node, &map.owner(slot).node) => {
                self.send_by(&new, slot, command, options).await
            }
            _ => Err(error),
        }
    }

    async fn map(self: &Arc<Self>) -> Result<Arc<SlotMap>, Error> {
        let map = self.map.get(SlotMap::is_good, || self.clone().read_map()).await?;
        self.survey_if_due();
        Ok(map)
    }

    /// Learns of new nodes in the background. The map in use still works, so no call waits for this or fails by it.
    fn survey_if_due(self: &Arc<Self>) {
        let (now, mut next_survey) = (Instant::now(), self.next_survey.lock());
        if now >= *next_survey {
            *next_survey = now + BETWEEN_SURVEYS;
            tokio::spawn(self.clone().read_map());
        }
    }

    async fn send_by(&self, map: &SlotMap, slot: u16, command: &Cmd, options: CallOptions) -> Result<Reply, Error> {
        let (mut doubt, owner) = (Doubt(Some(map)), map.owner(slot));
        let mut reply = owner.node.send(command, options).await;
        if reply.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Refused && !disowns_slot(error)) {
            doubt.0 = None;
        }
        let mut redirected = None;
        for _ in 0..MOST_REDIRECTS {
            let Some((code @ ("MOVED" | "ASK"), detail)) = reply.as_ref().err().and_then(Error::refusal) else { break };
            let place = slots::redirect(detail, redirected.as_ref().unwrap_or(&owner.place))?;
            let line = self.node(redirected.insert(place)).line(options).await?;
            let answer = if code == "ASK" { line.send_asking(command).await } else { line.send(command).await };
            reply = answer.map(|value| (value, line));
        }
        reply
    }

    fn node(&self, place: &HostAndPort) -> Arc<Node> {
        self.seeds.get(place).cloned().unwrap_or_else(|| {
            self.discovered.lock().entry(place.clone()).or_insert_with(|| self.new_node(place, None)).clone()
        })
    }

    fn new_node(&self, place: &HostAndPort, hostname: Option<String>) -> Arc<Node> {
        Node::new(Target::Fixed(self.model.relocate(place, hostname).into()))
    }

    /// Takes the first answer of a few nodes, so that a frozen one delays nobody.
    async fn read_map(self: Arc<Self>) -> Result<SlotMap, Error> {
        let mut known: Vec<HostAndPort> = self.seeds.keys().chain(self.discovered.lock().keys()).cloned().collect();
        fastrand::shuffle(&mut known);
        let questions = known.into_iter().take(NODES_ASKED_FOR_SLOTS).map(|asked| self.clone().ask(asked).boxed());
        let (rows, _) = select_ok(questions).await.map_err(Error::before_sending)?;
        self.remember(&rows);
        let range = |Row { last_slot, primary, .. }| SlotRange {
            last: last_slot,
            node: self.node(&primary.place),
            place: primary.place,
        };
        let ranges = rows.into_iter().map(range).collect();
        Ok(SlotMap { ranges, read_at: Instant::now(), doubted: AtomicBool::new(false) })
    }

    /// In a task of its own, since a question that was dropped would make a sound socket look silent.
    async fn ask(self: Arc<Self>, asked: HostAndPort) -> Result<Vec<Row>, Error> {
        let question = tokio::time::timeout(LONGEST_QUESTION, async move { self.read_rows(&asked).await });
        let answer = tokio::spawn(question).await.map_err(Error::unreachable)?;
        answer.unwrap_or_else(|_| Err(Error::unanswered(LONGEST_QUESTION)))
    }

    async fn read_rows(&self, asked: &HostAndPort) -> Result<Vec<Row>, Error> {
        let (reply, line) = self.node(asked).send(redis::cmd("CLUSTER").arg("SLOTS"), CallOptions::default()).await?;
        let rows = slots::rows(reply, asked)?;
        if rows.is_empty() {
            // It has been removed, or has yet to join. Its name may lead to another node by now.
            line.status.give_up();
            return Err(Error::unreachable(format_args!(
                "{}:{} knows of no node that serves a slot",
                asked.0, asked.1
            )));
        }
        Ok(rows)
    }

    /// Replaces the discovered nodes by those of `rows`, and keeps the sockets of those that stay.
    fn remember(&self, rows: &[Row]) {
        let mut discovered = self.discovered.lock();
        let before = std::mem::take(&mut *discovered);
        for Member { place, hostname } in rows.iter().flat_map(|row| row.replicas.iter().chain([&row.primary])) {
            if !self.seeds.contains_key(place) && !discovered.contains_key(place) {
                let same = before.get(place).filter(|node| node.announced_name() == hostname.as_deref()).cloned();
                discovered.insert(place.clone(), same.unwrap_or_else(|| self.new_node(place, hostname.clone())));
            }
        }
    }
}

/// Whether the answer says that the slot may be another node's.
fn disowns_slot(error: &Error) -> bool {
    error.suggests_failover() || matches!(error.code(), Some("MOVED" | "CLUSTERDOWN" | "LOADING"))
}
