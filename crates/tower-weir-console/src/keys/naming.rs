//! The keys that an operator's words can mean.

use std::collections::HashSet;
use std::net::IpAddr;

use serde::Deserialize;
use tower_weir::{Key, RateLimiter, key};

use crate::problem::Problem;

/// How a pair is printed.
const AND: &str = " + ";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Which {
    id: Option<String>,
    text: Option<String>,
    address: Option<String>,
}

impl Which {
    /// The likeliest key, and the others that may be meant.
    pub(super) fn meanings(self, limiter: &RateLimiter, listed: &[(String, Key)]) -> Result<(Key, Vec<Key>), Problem> {
        let key = match self {
            Self { id: None, text: Some(text), address: None } => return Ok(of_text(limiter, listed, &text)),
            Self { id: Some(id), text: None, address: None } => {
                listed.iter().find_map(|(known, key)| (*known == id).then_some(*key)).ok_or_else(|| {
                    Problem::not_found(format_args!(
                        "id ({id:?}) is not among the most refused keys now; give a text or an address"
                    ))
                })
            }
            Self { id: None, text: None, address: Some(address) } => {
                of_address(limiter, address.trim()).ok_or_else(|| {
                    let mend = "write it as 203.0.113.7, 2001:db8::1 or 2001:db8::/56";
                    Problem::invalid(format_args!("address ({address:?}) is not an address of one client; {mend}"))
                })
            }
            _ => Err(Problem::invalid("give exactly one of id, text and address")),
        };
        Ok((key?, Vec::new()))
    }
}

/// A limiter whose keys are all of one kind converts text by itself. Where code makes the keys, or there are several
/// sources, the text could stand for any kind.
fn of_text(limiter: &RateLimiter, listed: &[(String, Key)], typed: &str) -> (Key, Vec<Key>) {
    let text = typed.trim();
    let printed_so = listed.iter().map(|(_, key)| *key).filter(|key| key.to_string() == text);
    let pairs = text.split_once(AND).into_iter().flat_map(|(first, second)| {
        singles(first).flat_map(move |first| singles(second).map(move |second| Key::from((first, second))))
    });
    // `or` puts `()` before the text from its second source.
    let others = singles(text).chain([((), text).into()]).chain(pairs);
    let others = of_address(limiter, text).into_iter().chain(printed_so).chain(others.map(|key| limiter.key(key)));
    // A key can have spaces around it, so the text as it was sent comes before the trimmed one.
    let (first, mut seen) = (limiter.key(typed), HashSet::from([limiter.key(typed)]));
    let others = [limiter.key(text)].into_iter().chain(others);
    (first, others.filter(|key| seen.insert(*key)).collect())
}

/// The keys other than pairs that are printed as this text.
fn singles(text: &str) -> impl Iterator<Item = Key> {
    let (address, none) = (text.parse::<IpAddr>().ok().map(Key::from), (text == "*").then(|| ().into()));
    [Some(text.into()), address, none].into_iter().flatten()
}

/// A prefix is how the list shows an IPv6 client. `None` for one that covers several of the limiter's keys.
fn of_address(limiter: &RateLimiter, text: &str) -> Option<Key> {
    let Some((network, bits)) = text.split_once('/') else {
        return Some(limiter.key(text.parse::<IpAddr>().ok()?));
    };
    let range = key::range(text).ok()?;
    let as_listed = key::address().ipv6_prefix(bits.parse().ok()?).key(IpAddr::V6(network.parse().ok()?));
    match limiter.key(range) {
        client if client != range => Some(client),
        // Where code makes the keys, the limiter cannot know their prefix.
        _ => (limiter.key(as_listed) == as_listed).then_some(as_listed),
    }
}
