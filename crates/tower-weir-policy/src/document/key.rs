//! A layer's `key`, and the values of it that overrides name.

use std::net::IpAddr;

use http::HeaderName;
use toml::de::DeValue;
use tower_weir::Key;
use tower_weir::key::{self, ClientAddress, KeySource};

use super::address::Proxies;
use crate::error::{Problem, quoted, suggest};
use crate::registry::Registry;
use crate::syntax::{Read, Value, whole};

const MAX_PARTS: usize = 8;
const BUILT_IN: [&str; 5] = ["ip", "route", "host", "global", "header:NAME"];

pub(crate) struct Keying {
    pub(crate) source: KeySource,
    /// Its part of a default name.
    pub(crate) label: String,
    /// It follows "for each".
    pub(crate) words: String,
    shape: Shape,
}

/// What kind of value a source gives.
enum Shape {
    Global,
    Text,
    Host,
    Address(ClientAddress),
    /// Code chose it, so it may be of any kind.
    Unknown,
    All(Vec<Keying>),
    FirstOf(Vec<Keying>),
}

impl Keying {
    fn new(source: impl Into<KeySource>, shape: Shape, label: &str, words: impl Into<String>) -> Self {
        Self { source: source.into(), shape, label: label.to_owned(), words: words.into() }
    }

    fn global() -> Self {
        Self::new(key::from_fn(|_| Some(())), Shape::Global, "global", "remaining request together")
    }

    fn address(proxies: &Proxies) -> Self {
        let (source, words) = proxies.source();
        Self::new(source.clone(), Shape::Address(source), "ip", words)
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
                    // From the right, so that no two of them can give the same key.
                    let source =
                        parts.iter().map(|part| part.source.clone()).rev().reduce(|rest, first| first.or(rest));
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
        Self { source, label: labels.join(by[0]), words: words.join(by[1]), shape: shape(parts) }
    }

    fn named(value: Value<'_>, registry: &Registry, proxies: &Proxies) -> Result<Self, Problem> {
        let name = value.text("a key such as \"ip\" or \"header:x-user-id\"")?;
        // Code's names come first, so that a later release can add to the built-in ones.
        if let Some(source) = registry.keys.get(name) {
            return Ok(Self::new(source.clone(), Shape::Unknown, name, quoted(name)));
        }
        let lower_case = name.to_ascii_lowercase();
        let (word, argument) = lower_case.split_once(':').map_or((&*lower_case, None), |(a, b)| (a, Some(b.trim())));
        match (word.trim(), argument) {
            ("global", None) => Ok(Self::global()),
            ("ip", None) => Ok(Self::address(proxies)),
            ("host", None) => Ok(Self::new(key::host(), Shape::Host, "host", "host")),
            #[cfg(feature = "axum")]
            ("route", None) => Ok(Self::new(key::route(), Shape::Text, "route", "route")),
            #[cfg(not(feature = "axum"))]
            ("route", None) => Err(value.fault("which needs the axum feature of tower-weir-policy; turn that on")),
            ("header", Some(header)) if header.parse::<HeaderName>().is_ok() => {
                Ok(Self::new(key::header(header), Shape::Text, header, format!("value of the header {header}")))
            }
            ("header", _) => Err(value.expected("a header's name after the colon, as in \"header:x-user-id\"")),
            _ => {
                let as_header = format!("header:{}", argument.unwrap_or(word));
                let header = Some(as_header.as_str()).filter(|_| name.contains([':', '-']) && name.len() < 80);
                let built_in = BUILT_IN.map(|name| header.filter(|_| name.contains(':')).unwrap_or(name));
                let nearest = suggest(name, built_in.into_iter().chain(registry.keys.keys().map(String::as_str)));
                Err(value.fault(format_args!("which is neither built in nor registered in code; {nearest}")))
            }
        }
    }

    /// The key that this source gives for the caller whom `value` names.
    pub(crate) fn value(&self, value: Value<'_>) -> Read<Key> {
        self.find(value).map(|(key, _)| (key, quoted(&key.to_string())))
    }

    /// The key, and whether it is an address.
    fn find(&self, value: Value<'_>) -> Result<(Key, bool), Problem> {
        let pair = |keys: Vec<Result<(Key, bool), Problem>>| {
            let joined = keys.into_iter().reduce(|left, right| Ok(((left?.0, right?.0).into(), false)));
            joined.unwrap_or_else(|| Err(value.expected("a value for each part of the key")))
        };
        match (&self.shape, value.toml) {
            (Shape::Global, _) => Ok((().into(), false)),
            (Shape::Address(source), _) => Ok((source.key(address(value)?), true)),
            (Shape::Host, _) => Ok((value.text("a host")?.to_ascii_lowercase().into(), false)),
            (Shape::All(parts), DeValue::Array(items)) if items.len() == parts.len() => {
                pair(parts.iter().zip(value.items()).map(|(part, item)| part.find(item)).collect())
            }
            (Shape::All(parts), _) => {
                Err(value.expected(format_args!("each caller as a list of {} values, for {}", parts.len(), self.label)))
            }
            (Shape::FirstOf(parts), _) => Self::find_among(parts, value),
            (Shape::Unknown, DeValue::Array(_)) => {
                pair(value.items().into_iter().map(|item| self.find(item)).collect())
            }
            (Shape::Unknown, DeValue::Table(_)) => {
                let [ip] = value.fields(["ip"])?;
                Ok((address(ip.needed("\"192.0.2.7\"")?)?.into(), true))
            }
            (_, DeValue::Integer(_)) => Ok((whole::<i128>(value)?.1.into(), false)),
            _ => Ok((value.text("a value of the key")?.into(), false)),
        }
    }

    /// A table names its source. Otherwise an address is the client's, and other text is from the first that has text.
    fn find_among(parts: &[Self], value: Value<'_>) -> Result<(Key, bool), Problem> {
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
            let fits = |part: &Self| matches!(part.shape, Shape::Address(_)) == is_address;
            (parts.iter().position(fits).unwrap_or(0), value)
        };
        Ok(match parts[position].find(value)? {
            (key, true) => (key, true),
            (key, false) => ((0..position).fold(key, |key, _| ((), key).into()), false),
        })
    }
}

fn is_range(text: &str) -> bool {
    text.split_once('/').is_some_and(|(network, _)| network.parse::<IpAddr>().is_ok())
}

fn address(value: Value<'_>) -> Result<IpAddr, Problem> {
    const WANTED: &str = "one address such as \"192.0.2.7\", not a range";
    value.text(WANTED)?.parse().map_err(|_| value.expected(WANTED))
}
