//! A layer's `key`, and the values of it that overrides name.

use std::net::IpAddr;

use http::HeaderName;
use toml::de::DeValue;
use tower_weir::Key;
use tower_weir::key::{self, KeySource};

use super::address::Proxies;
use crate::error::{Problem, quoted, resembling, suggest};
use crate::registry::Registry;
use crate::syntax::{Read, Value, whole};

const MAX_PARTS: usize = 8;
const BUILT_IN: [&str; 6] = ["ip", "route", "host", "bearer", "global", "header:NAME"];

/// A part of a request that a key reads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyPart {
    /// The address of the socket's peer.
    Address,
    /// The header of this name, in which trusted proxies forward the client's address.
    Forwarded(String),
    /// The header of this name.
    Header(String),
    /// The bearer token.
    Bearer,
    /// The host.
    Host,
    /// The route.
    Route,
    /// Whatever code has registered under this name.
    Registered(String),
}

pub(crate) struct Keying {
    pub(crate) source: KeySource,
    /// Its part of a default name.
    pub(crate) label: String,
    /// It follows "for each".
    pub(crate) words: String,
    pub(crate) parts: Vec<KeyPart>,
    shape: Shape,
}

/// What kind of value a source gives.
enum Shape {
    Global,
    Text,
    Host,
    Bearer,
    Address,
    /// Code chose it, so it may be of any kind.
    Unknown,
    All(Vec<Keying>),
    FirstOf(Vec<Keying>),
}

impl Keying {
    fn new(source: impl Into<KeySource>, shape: Shape, label: &str, words: impl Into<String>) -> Self {
        Self { source: source.into(), shape, label: label.to_owned(), words: words.into(), parts: Vec::new() }
    }

    fn reading(mut self, parts: impl IntoIterator<Item = KeyPart>) -> Self {
        self.parts.extend(parts);
        self
    }

    fn registered(source: KeySource, name: &str) -> Self {
        Self::new(source, Shape::Unknown, name, quoted(name)).reading([KeyPart::Registered(name.to_owned())])
    }

    fn global() -> Self {
        Self::new(key::from_fn(|_| Some(())), Shape::Global, "global", "remaining request together")
    }

    fn address(proxies: &Proxies) -> Self {
        let (source, words) = proxies.source();
        Self::new(source, Shape::Address, "ip", words)
            .reading([KeyPart::Address])
            .reading(proxies.believed_header().map(KeyPart::Forwarded))
    }

    pub(super) fn is_global(&self) -> bool {
        matches!(self.shape, Shape::Global)
    }

    pub(super) fn read(value: Value<'_>, registry: &Registry, proxies: &Proxies) -> Result<Self, Problem> {
        let parts = |list: Value<'_>| match list.items() {
            items if (1..=MAX_PARTS).contains(&items.len()) => {
                items.into_iter().map(|item| Self::read(item, registry, proxies)).collect::<Result<Vec<_>, _>>()
            }
            _ => Err(list.expected(format_args!("1 to {MAX_PARTS} keys"))),
        };
        match value.toml {
            DeValue::Array(_) => {
                let mut parts = parts(value)?;
                parts.retain(|part| !part.is_global());
                let source = parts.iter().map(|part| part.source.clone()).reduce(KeySource::and);
                Ok(Self::combine(source, parts, Shape::All, ["+", " and "]))
            }
            DeValue::Table(_) => match value.fields(["or", "ip"])?.map(|field| field.value) {
                [Some(list), None] => {
                    let parts = parts(list)?;
                    let source = parts.iter().map(|part| part.source.clone()).reduce(KeySource::or);
                    Ok(Self::combine(source, parts, Shape::FirstOf, ["|", ", or else each "]))
                }
                [None, Some(settings)] => {
                    settings.fields(Proxies::KEYS)?;
                    Ok(Self::address(&proxies.overlaid_with(settings)?))
                }
                _ => Err(value.expected("it exactly one of the keys or and ip")),
            },
            _ => Self::named(value, registry, proxies),
        }
    }

    fn combine(source: Option<KeySource>, mut parts: Vec<Self>, shape: fn(Vec<Self>) -> Shape, by: [&str; 2]) -> Self {
        let Some(source) = source.filter(|_| parts.len() > 1) else { return parts.pop().unwrap_or_else(Self::global) };
        let (labels, words): (Vec<_>, Vec<_>) = parts.iter().map(|part| (&*part.label, &*part.words)).unzip();
        let read = parts.iter().flat_map(|part| part.parts.clone()).collect();
        Self { source, label: labels.join(by[0]), words: words.join(by[1]), parts: read, shape: shape(parts) }
    }

    fn named(value: Value<'_>, registry: &Registry, proxies: &Proxies) -> Result<Self, Problem> {
        let name = value.text("a key such as \"ip\" or \"header:x-user-id\"")?;
        // Code's names come first, so that a later release can add to the built-in ones.
        // A rehearsal's "route" is the built-in key, read from a log.
        if let Some(source) = registry.keys.get(name).filter(|_| registry.rehearsal.is_none() || name != "route") {
            return Ok(Self::registered(source.clone(), name));
        }
        let lower_case = name.to_ascii_lowercase();
        let (word, argument) = lower_case.split_once(':').map_or((&*lower_case, None), |(a, b)| (a, Some(b.trim())));
        match (word.trim(), argument) {
            ("global", None) => Ok(Self::global()),
            ("ip", None) => Ok(Self::address(proxies)),
            ("host", None) => Ok(Self::new(key::host(), Shape::Host, "host", "host").reading([KeyPart::Host])),
            ("bearer", None) => {
                Ok(Self::new(key::bearer(), Shape::Bearer, "bearer", "bearer token").reading([KeyPart::Bearer]))
            }
            #[cfg(feature = "axum")]
            ("route", None) => {
                let recorded = registry.rehearsal.as_ref().and(registry.keys.get("route").cloned());
                Ok(Self::new(recorded.unwrap_or_else(key::route), Shape::Text, "route", "route")
                    .reading([KeyPart::Route]))
            }
            #[cfg(not(feature = "axum"))]
            ("route", None) => Err(value.fault("which needs the axum feature of tower-weir-policy; turn that on")),
            ("header", Some(header)) if header.parse::<HeaderName>().is_ok() => {
                let keying =
                    Self::new(key::header(header), Shape::Text, header, format!("value of the header {header}"));
                Ok(keying.reading([KeyPart::Header(header.to_owned())]))
            }
            ("header", _) => Err(value.expected("a header's name after the colon, as in \"header:x-user-id\"")),
            _ => {
                let as_header = format!("header:{}", argument.unwrap_or(word));
                let header = Some(as_header.as_str()).filter(|_| name.contains([':', '-']) && name.len() < 80);
                let like = header.or_else(|| resembling(name, BUILT_IN));
                if let Some(source) = registry.keys.stand_in("key", name, "key", like).filter(|_| !name.is_empty()) {
                    return Ok(Self::registered(source, name));
                }
                let built_in = BUILT_IN.map(|name| header.filter(|_| name.contains(':')).unwrap_or(name));
                let nearest = suggest(name, built_in.into_iter().chain(registry.keys.names()));
                Err(value.fault(format_args!("which is neither built in nor registered in code; {nearest}")))
            }
        }
    }

    /// The key that this source gives for the caller whom `value` names.
    pub(crate) fn value(&self, value: Value<'_>) -> Read<Key> {
        let key = self.find(value).map_err(|problem| self.without_tokens(value, problem))?;
        Ok((key, quoted(&key.to_string())))
    }

    /// Errors are logged, and under a bearer key any text in a mistaken `value` may be a token.
    pub(crate) fn without_tokens(&self, value: Value<'_>, mut problem: Problem) -> Problem {
        if !self.has_bearer() {
            return problem;
        }
        let inside = match value.toml {
            DeValue::Array(_) => value.items(),
            DeValue::Table(_) => value.entries().unwrap_or_default(),
            _ => {
                problem.cause = problem.cause.replace(&format!(" is {value};"), " has a value that does not fit;");
                Vec::new()
            }
        };
        inside.into_iter().fold(problem, |problem, item| self.without_tokens(item, problem))
    }

    fn has_bearer(&self) -> bool {
        match &self.shape {
            Shape::All(parts) | Shape::FirstOf(parts) => parts.iter().any(Self::has_bearer),
            shape => matches!(shape, Shape::Bearer),
        }
    }

    /// How `value` writes its caller. All spellings of a range count as one.
    pub(crate) fn spelling(value: Value<'_>) -> Vec<String> {
        let entry = |entry: Value<'_>| [vec![entry.key.to_owned()], Self::spelling(entry)].concat();
        match value.toml {
            DeValue::Array(_) => value.items().into_iter().flat_map(Self::spelling).collect(),
            DeValue::Table(_) => value.entries().unwrap_or_default().into_iter().flat_map(entry).collect(),
            DeValue::String(text) if is_range(text) => Vec::new(),
            DeValue::String(text) => vec![text.trim().to_owned()],
            _ => vec![value.to_string()],
        }
    }

    fn find(&self, value: Value<'_>) -> Result<Key, Problem> {
        let name = match (&self.shape, value.toml) {
            (Shape::Global, _) => ().into(),
            (Shape::Address, _) => address(value)?,
            (Shape::Host, _) => value.text("a host")?.to_ascii_lowercase().into(),
            (Shape::All(parts), DeValue::Array(items)) if items.len() == parts.len() => {
                pair(value, parts.iter().zip(value.items()).map(|(part, item)| part.find(item)))?
            }
            (Shape::All(parts), _) => {
                let (count, label) = (parts.len(), &self.label);
                return Err(value.expected(format_args!("each caller as a list of {count} values, for {label}")));
            }
            (Shape::FirstOf(parts), _) => Self::find_among(parts, value)?,
            (Shape::Unknown, _) => literal(value)?,
            _ => text_or_number(value)?,
        };
        Ok(self.source.key(name))
    }

    /// How many sources it tries in turn.
    fn alternatives(&self) -> usize {
        if let Shape::FirstOf(parts) = &self.shape { parts.iter().map(Self::alternatives).sum() } else { 1 }
    }

    /// A table names its source. Otherwise an address is the client's, and other text is from the first that has text.
    fn find_among(parts: &[Self], value: Value<'_>) -> Result<Key, Problem> {
        let (position, value) = if value.toml.is_table() {
            let labels = || parts.iter().map(|part| part.label.as_str());
            let [named] = value.entries()?[..] else { return Err(value.expected("it one key, which names a source")) };
            let position = labels().position(|label| label.eq_ignore_ascii_case(named.key)).ok_or_else(|| {
                named.problem(format_args!(
                    "the key has no source {}; {}",
                    quoted(named.key),
                    suggest(named.key, labels())
                ))
            })?;
            (position, named)
        } else {
            let is_address = address(value).is_ok() || value.toml.as_str().is_some_and(is_range);
            let fits = |part: &Self| matches!(part.shape, Shape::Address) == is_address;
            let position = parts.iter().position(fits).unwrap_or(0);
            let part = &parts[position];
            // A token that was taken for other text would match nobody, and show in the layer's description.
            if !matches!(part.shape, Shape::Address) && !part.has_bearer() && parts.iter().any(Self::has_bearer) {
                let tables: Vec<_> = parts.iter().map(|part| format!("{{ {:?} = ... }}", part.label)).collect();
                return Err(value.expected(format_args!("a table that names its source: {}", tables.join(" or "))));
            }
            (position, value)
        };
        let before = parts[..position].iter().map(Self::alternatives).sum::<usize>();
        Ok((0..before).fold(parts[position].find(value)?, |key, _| ((), key).into()))
    }
}

fn pair(list: Value<'_>, keys: impl Iterator<Item = Result<Key, Problem>>) -> Result<Key, Problem> {
    let joined = keys.reduce(|left, right| Ok((left?, right?).into()));
    joined.unwrap_or_else(|| Err(list.expected("a value for each part of the key")))
}

/// A name whose form says what kind of key it is.
fn literal(value: Value<'_>) -> Result<Key, Problem> {
    match value.toml {
        DeValue::Array(_) => pair(value, value.items().into_iter().map(literal)),
        DeValue::Table(_) => {
            let [ip] = value.fields(["ip"])?;
            address(ip.needed("\"192.0.2.7\"")?)
        }
        _ => text_or_number(value),
    }
}

fn text_or_number(value: Value<'_>) -> Result<Key, Problem> {
    match value.toml {
        DeValue::Integer(_) => Ok(whole::<i128>(value)?.1.into()),
        _ => Ok(value.text("a value of the key")?.into()),
    }
}

fn is_range(text: &str) -> bool {
    text.split_once('/').is_some_and(|(network, _)| network.parse::<IpAddr>().is_ok())
}

fn address(value: Value<'_>) -> Result<Key, Problem> {
    const WANTED: &str = "an address such as \"192.0.2.7\", or a range like \"10.0.0.0/8\"";
    let text = value.text(WANTED)?;
    text.parse::<IpAddr>().map(Key::from).or_else(|_| key::range(text)).map_err(|_| value.expected(WANTED))
}
