//! Hash slots, and what a Cluster says of who serves them.

use std::collections::HashMap;

use redis::Value;

use super::{Error, endpoint::HostAndPort, error::parse};

const SLOTS: u16 = 16_384;
/// Stands for the hostname of a node that is to be reached by one, and has none.
const UNKNOWN_HOST: &str = "?";

/// One row of `CLUSTER SLOTS`.
pub(super) struct Row {
    pub(super) last_slot: u16,
    pub(super) primary: Member,
    pub(super) replicas: Vec<Member>,
}

pub(super) struct Member {
    pub(super) place: HostAndPort,
    pub(super) hostname: Option<String>,
}

/// The rows of `speaker`'s reply, in order of slot.
pub(super) fn rows(reply: Value, speaker: &HostAndPort) -> Result<Vec<Row>, Error> {
    let row = |row| {
        let mut items = items(row).skip(1);
        let last_slot = parse(items.next().unwrap_or(Value::Nil))?;
        let primary = member(items.next().unwrap_or(Value::Nil), speaker)?;
        Ok(Row { last_slot, primary, replicas: items.filter_map(|replica| member(replica, speaker).ok()).collect() })
    };
    let mut rows = items(reply).map(row).collect::<Result<Vec<_>, Error>>()?;
    rows.sort_by_key(|row| row.last_slot);
    Ok(rows)
}

/// Reads a node's endpoint, port, id, and a map of its other addresses.
fn member(node: Value, speaker: &HostAndPort) -> Result<Member, Error> {
    let mut items = items(node);
    let endpoint: Option<String> = parse(items.next().unwrap_or(Value::Nil))?;
    let port = parse(items.next().unwrap_or(Value::Nil))?;
    let mut others: HashMap<String, String> = items.nth(1).and_then(|map| parse(map).ok()).unwrap_or_default();
    let host = if endpoint.as_deref() == Some(UNKNOWN_HOST) { others.remove("ip") } else { endpoint };
    let hostname = others.remove("hostname").filter(|name| !name.is_empty());
    Ok(Member { place: place(&host.unwrap_or_default(), port, speaker), hostname })
}

fn items(value: Value) -> impl Iterator<Item = Value> {
    if let Value::Array(items) = value { items } else { Vec::new() }.into_iter()
}

/// The node that a redirect such as `3999 127.0.0.1:6381` names.
pub(super) fn redirect(detail: &str, speaker: &HostAndPort) -> Result<HostAndPort, Error> {
    let address = detail.split_once(' ').and_then(|(_slot, address)| address.rsplit_once(':'));
    match address.map(|(host, port)| (host, port.parse())) {
        Some((host, Ok(port))) if host != UNKNOWN_HOST => Ok(place(host, port, speaker)),
        _ => Err(Error::unreachable(format_args!("the redirect {detail:?} names no node"))),
    }
}

/// A node leaves the host out to mean the one by which it was reached.
fn place(host: &str, port: u16, speaker: &HostAndPort) -> HostAndPort {
    (if host.is_empty() { &speaker.0 } else { host }.to_owned(), port)
}

/// The hash slot of `key`: that of its first `{tag}`, unless it has none or that one is empty.
pub(super) fn of_key(key: &[u8]) -> u16 {
    let after_brace = key.splitn(2, |&byte| byte == b'{').nth(1).unwrap_or_default();
    let tag = after_brace.iter().position(|&byte| byte == b'}').filter(|&end| end > 0).map(|end| &after_brace[..end]);
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % SLOTS
}
