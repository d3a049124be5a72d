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
use redis::{Cmd, ConnectionInfo, Value};
use tokio::time::Instant;

use super::{
    Error, ErrorKind,
    error::parse,
    latest::Latest,
    node::{Node, Target, relocate},
};

const SLOTS: u16 = 16_384;
const MOST_REDIRECTS: usize = 5;
/// Slots are read again at most this often, however many calls fail.
const SHORTEST_MAP_LIFE: Duration = Duration::from_millis(100);
const NODES_ASKED_FOR_SLOTS: usize = 5;
const MIGRATION_PAUSE: Duration = Duration::from_millis(10);

/// A host and a port.
pub(super) type Place = (String, u16);

pub(super) struct Cluster {
    /// The credentials and TLS settings of nodes that are not seeds.
    model: ConnectionInfo,
    /// Never empty.
    seeds: HashMap<Place, Arc<Node>>,
    discovered: Mutex<HashMap<Place, Arc<Node>>>,
    map: Latest<SlotMap>,
}

struct SlotMap {
    /// In order of slot.
    ranges: Vec<SlotRange>,
    read_at: Instant,
    doubted: AtomicBool,
}

struct SlotRange {
    last: u16,
    place: Place,
    node: Arc<Node>,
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
    pub(super) fn new(model: ConnectionInfo, seeds: HashMap<Place, Arc<Node>>) -> Arc<Self> {
        Arc::new(Self { model, seeds, discovered: Mutex::default(), map: Latest::new() })
    }

    pub(super) async fn send(self: &Arc<Self>, key: &[u8], command: &Cmd) -> Result<Value, Error> {
        let is_good = |map: &SlotMap| !map.doubted.load(Relaxed) || map.read_at.elapsed() < SHORTEST_MAP_LIFE;
        let map = self.map.get(is_good, || self.clone().read_map()).await?;
        let mut doubt = Doubt(Some(&map));
        let slot = slot(key);
        // For a slot that nobody serves, any node gives the fitting error.
        let Some(owner) = map.ranges.get(map.ranges.partition_point(|range| range.last < slot)).or(map.ranges.last())
        else {
            return Err(Error::unreachable("no node of the Cluster serves a slot yet"));
        };

        let mut reply = owner.node.send(command).await;
        if reply.as_ref().err().is_none_or(is_from_the_owner) {
            doubt.0 = None;
        }
        for _ in 0..MOST_REDIRECTS {
            reply = match reply.as_ref().err().and_then(Error::refusal) {
                Some(("MOVED", detail)) => self.redirected(detail, &owner.place)?.send(command).await,
                Some(("ASK", detail)) => {
                    self.redirected(detail, &owner.place)?.line().await?.send_asking(command).await
                }
                Some(("TRYAGAIN", _)) => {
                    tokio::time::sleep(MIGRATION_PAUSE).await;
                    owner.node.send(command).await
                }
                _ => break,
            };
        }
        reply
    }

    /// The node that a redirect such as `3999 127.0.0.1:6381` names.
    fn redirected(&self, detail: &str, from: &Place) -> Result<Arc<Node>, Error> {
        let address = detail.split_once(' ').and_then(|(_slot, address)| address.rsplit_once(':'));
        match address.map(|(host, port)| (host, port.parse())) {
            Some((host, Ok(port))) => Ok(self.node(&place(host, port, from))),
            _ => Err(Error::unreachable(format_args!("the redirect {detail:?} names no node"))),
        }
    }

    fn node(&self, place: &Place) -> Arc<Node> {
        self.seeds.get(place).cloned().unwrap_or_else(|| {
            let new = || Node::new(Target::Fixed(relocate(&self.model, &place.0, place.1).into()));
            self.discovered.lock().entry(place.clone()).or_insert_with(new).clone()
        })
    }

    /// Takes the first answer of a few nodes, so that a frozen one delays nobody.
    async fn read_map(self: Arc<Self>) -> Result<SlotMap, Error> {
        let mut known: Vec<Place> = self.seeds.keys().chain(self.discovered.lock().keys()).cloned().collect();
        fastrand::shuffle(&mut known);
        let questions = known.iter().take(NODES_ASKED_FOR_SLOTS).map(|asked| self.read_ranges(asked).boxed());
        let (mut ranges, _) = select_ok(questions).await.map_err(Error::before_sending)?;
        ranges.sort_by_key(|range| range.last);
        self.discovered.lock().retain(|place, _| ranges.iter().any(|range| range.place == *place));
        Ok(SlotMap { ranges, read_at: Instant::now(), doubted: AtomicBool::new(false) })
    }

    async fn read_ranges(&self, asked: &Place) -> Result<Vec<SlotRange>, Error> {
        let rows: Vec<Value> = parse(self.node(asked).send(redis::cmd("CLUSTER").arg("SLOTS")).await?)?;
        let range = |row| {
            let (_first, last, primary): (u16, u16, Value) = parse(leading(row, 3))?;
            let (host, port): (Option<String>, u16) = parse(leading(primary, 2))?;
            let place = place(&host.unwrap_or_default(), port, asked);
            Ok(SlotRange { last, node: self.node(&place), place })
        };
        rows.into_iter().map(range).collect()
    }
}

fn is_from_the_owner(error: &Error) -> bool {
    error.kind() == ErrorKind::Refused && !matches!(error.code(), Some("MOVED" | "CLUSTERDOWN" | "READONLY"))
}

/// A node leaves the host out to mean the one by which it was reached.
fn place(host: &str, port: u16, speaker: &Place) -> Place {
    (if host.is_empty() { &speaker.0 } else { host }.to_owned(), port)
}

/// Drops what follows the first `count` items of an array: replicas, and fields that newer servers add.
fn leading(mut value: Value, count: usize) -> Value {
    if let Value::Array(items) = &mut value {
        items.truncate(count);
    }
    value
}

/// The hash slot of `key`: that of its first `{tag}`, unless it has none or that one is empty.
fn slot(key: &[u8]) -> u16 {
    let after_brace = key.splitn(2, |&byte| byte == b'{').nth(1).unwrap_or_default();
    let tag = after_brace.iter().position(|&byte| byte == b'}').filter(|&end| end > 0).map(|end| &after_brace[..end]);
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % SLOTS
}
