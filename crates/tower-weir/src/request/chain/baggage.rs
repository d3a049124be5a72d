//! A request's standing as members of W3C baggage. `docs/formats.md` gives the format.

use std::fmt::Display;
use std::io::Write;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::cutoff::{Cohort, Cutoff};
use crate::request::priority::Priority;

static BAGGAGE: HeaderName = HeaderName::from_static("baggage");
const PREFIX: &str = "weir-";
/// No one is bound to pass on more.
const MAX_BYTES: usize = 8192;
const PRIORITIES: [(&str, Priority); Priority::LEVELS] = [
    ("background", Priority::BACKGROUND),
    ("low", Priority::LOW),
    ("normal", Priority::NORMAL),
    ("high", Priority::HIGH),
    ("critical", Priority::CRITICAL),
];

/// What decides whether a request is refused or retried, all along a chain.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Standing {
    pub(crate) priority: Option<Priority>,
    pub(crate) cohort: Option<Cohort>,
    /// The highest cut-off that a caller has held it to.
    pub(crate) passed: Cutoff,
    pub(crate) is_retry: bool,
}

/// What a request said of itself.
pub(crate) struct Claim {
    pub(crate) standing: Standing,
    pub(crate) is_malformed: bool,
}

impl Standing {
    /// Removes our members, and leaves the others.
    pub(crate) fn remove_from(headers: &mut HeaderMap) {
        if members(headers).any(is_ours) {
            replace(headers, Vec::new());
        }
    }

    /// `None` if there are no members of ours.
    pub(crate) fn read(headers: &HeaderMap) -> Option<Claim> {
        let mut ours = members(headers).filter(|member| is_ours(member)).peekable();
        ours.peek()?;
        let is_oversized = headers.get_all(&BAGGAGE).iter().map(HeaderValue::len).sum::<usize>() > MAX_BYTES;
        let ours: Vec<_> = ours.take_while(|_| !is_oversized).map(String::from_utf8_lossy).collect();
        let mut reader = Reader { members: ours.iter().map(|member| split(member)).collect(), is_malformed: false };
        let named = |text: &str| Some(PRIORITIES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text))?.1);
        let standing = Self {
            priority: reader.value("priority", named),
            cohort: reader.value("cohort", Cohort::parse),
            passed: reader.value("passed", Cutoff::parse).unwrap_or_default(),
            is_retry: reader.value("retry", |text| (text == "1").then_some(())).is_some(),
        };
        Some(Claim { standing, is_malformed: is_oversized || reader.is_malformed })
    }

    pub(crate) fn write_to(&self, headers: &mut HeaderMap) {
        let mut line = Vec::new();
        let mut add = |key: &str, value: &dyn Display| {
            let comma = if line.is_empty() { "" } else { "," };
            _ = write!(line, "{comma}{PREFIX}{key}={value}");
        };
        self.priority.inspect(|priority| add("priority", &PRIORITIES[priority.rank()].0));
        self.cohort.inspect(|cohort| add("cohort", cohort));
        if self.passed > Cutoff::NONE {
            add("passed", &self.passed);
        }
        if self.is_retry {
            add("retry", &1);
        }
        replace(headers, line);
    }
}

struct Reader<'a> {
    members: Vec<(&'a str, &'a str)>,
    is_malformed: bool,
}

impl Reader<'_> {
    /// A key that is repeated has no value, since two services might each believe another.
    fn value<T>(&mut self, key: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let mut values = self.members.iter().filter(|(its, _)| its.eq_ignore_ascii_case(key));
        let value = parse(values.next()?.1).filter(|_| values.next().is_none());
        self.is_malformed |= value.is_none();
        value
    }
}

/// The key without our prefix, and the value without its properties.
fn split(member: &str) -> (&str, &str) {
    let pair = member.get(PREFIX.len()..).and_then(|rest| rest.split(';').next()).unwrap_or_default();
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    (key.trim(), value.trim())
}

/// Several lines are one list.
fn members(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let members = headers.get_all(&BAGGAGE).into_iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    members.map(<[u8]>::trim_ascii).filter(|member| !member.is_empty())
}

fn is_ours(member: &[u8]) -> bool {
    member.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX.as_bytes()))
}

/// Puts ours, which are in `line`, in place of any earlier ones. Others' members give way if they leave no room, or a
/// stranger could pad them until its priority is lost.
fn replace(headers: &mut HeaderMap, mut line: Vec<u8>) {
    let room = if line.is_empty() { usize::MAX } else { MAX_BYTES };
    for member in members(headers).filter(|member| !is_ours(member)) {
        if line.len() + member.len() < room {
            line.extend((!line.is_empty()).then_some(b','));
            line.extend(member);
        }
    }
    let is_sensitive = headers.get_all(&BAGGAGE).iter().any(HeaderValue::is_sensitive);
    headers.remove(&BAGGAGE);
    if let Some(mut line) = HeaderValue::try_from(line).ok().filter(|line| !line.is_empty()) {
        line.set_sensitive(is_sensitive);
        _ = headers.try_insert(&BAGGAGE, line);
    }
}
