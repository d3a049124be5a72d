//! The pressures that a file can name.

use std::collections::BTreeMap;

use tower_weir::Pressure;

use super::Entry;
use crate::error::{quoted, resembling, suggest};
use crate::kind::Kind;
use crate::registry::Registry;
use crate::syntax::{Read, Value};

/// `None` is a stack or a layer that gives no pressure.
pub(crate) struct Pressures<'a> {
    registry: &'a Registry,
    stacks: BTreeMap<&'a str, Option<Pressure>>,
    layers: BTreeMap<String, Option<Pressure>>,
}

impl<'a> Pressures<'a> {
    pub(super) fn new(registry: &'a Registry, stacks: &[&'a str]) -> Self {
        Self { registry, stacks: stacks.iter().map(|name| (*name, None)).collect(), layers: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, entry: &Entry<'a>, pressure: Option<Pressure>) {
        if matches!(entry.kind, Kind::LeakyQueue | Kind::ConcurrencyLimit) {
            let of_stack = self.stacks.entry(entry.stack).or_default();
            *of_stack = of_stack.take().into_iter().chain(pressure.clone()).reduce(Pressure::max);
        }
        if entry.kind != Kind::RateLimit {
            self.layers.entry(format!("{}.{}", entry.stack, entry.kind.table())).or_insert_with(|| pressure.clone());
        }
        self.layers.insert(entry.name.clone(), pressure);
    }

    /// The greater of a stack's leaky queue and concurrency limit, if it has either.
    pub(crate) fn of_stack(&self, stack: &str) -> Option<(Pressure, String)> {
        Some((self.stacks.get(stack)?.clone()?, format!("the queue and concurrency limit of the stack {stack:?}")))
    }

    pub(crate) fn read(&self, value: Value<'_>) -> Read<Pressure> {
        let name = value.text("the name of a stack, of a layer, or of a pressure registered in code")?;
        match (self.registry.pressures.get(name), self.stacks.contains_key(name), self.layers.get(name)) {
            (Some(pressure), false, None) => Ok((pressure.clone(), quoted(name))),
            (Some(_), ..) => Err(value.fault("which is both registered in code and named in this file; rename one")),
            (None, true, _) => self.of_stack(name).ok_or_else(|| {
                value.fault("a stack without a leaky_queue or a concurrency_limit; add one, or name one of its layers")
            }),
            (None, false, Some(Some(pressure))) => Ok((pressure.clone(), format!("the layer {name:?}"))),
            (None, false, Some(None)) => {
                Err(value.fault("which has no pressure of its own; name a layer that has, so that no cycle can form"))
            }
            (None, false, None) => {
                let givers = self.layers.iter().filter(|(_, pressure)| pressure.is_some()).map(|(name, _)| name);
                let in_file = self.stacks.keys().copied().chain(givers.map(String::as_str));
                let like = resembling(name, in_file.clone());
                if let Some(pressure) = self.registry.pressures.stand_in("pressure", name, value.key, like) {
                    return Ok((pressure, quoted(name)));
                }
                let nearest = suggest(name, in_file.chain(self.registry.pressures.names()));
                Err(value.fault(format_args!("which is no stack, layer or registered pressure; {nearest}")))
            }
        }
    }
}
