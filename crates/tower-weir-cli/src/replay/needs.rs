//! The fields that a stack needs from a log, and the closures that hand them to its layers.

use http::HeaderName;
use http::header::{AUTHORIZATION, HOST};
use tower_weir::key::KeySource;
use tower_weir::{AnyLayer, Deadline, Enforcement, Key, key};
use tower_weir_policy::survey::{KeyPart, SurveyedLayer};
use tower_weir_policy::{Policy, PolicyBuilder};

use super::request::Recorded;
use crate::arguments::Mapping;
use crate::field::{Field, FieldId, Meaning, Need};

/// The field for the priority that a request carries, where the policy names no closure for it.
const PRIORITY: &str = "priority";
/// The field for the cost that a handler reports to its meter.
pub(super) const METERED: &str = "metered";

/// The settings that name a closure whose answer a column can give.
const CLOSURES: [(&str, Meaning, Need); 9] = [
    ("cost", Meaning::Cost, Need::Always),
    ("final_cost", Meaning::Cost, Need::Never),
    ("plan_fn", Meaning::Plan, Need::Always),
    ("priority", Meaning::Priority, Need::Always),
    ("classify", Meaning::Priority, Need::Always),
    ("deadline", Meaning::Deadline, Need::Never),
    ("skip_if", Meaning::Condition, Need::Never),
    ("deny_if", Meaning::Condition, Need::Never),
    ("trust_if", Meaning::Condition, Need::Never),
];

pub(super) fn active_key(layer: &SurveyedLayer) -> Option<&KeySource> {
    let is_rehearsed = !matches!(layer.layer(), AnyLayer::Custom(_) | AnyLayer::Outbound(_));
    layer.key().filter(|_| is_rehearsed && layer.layer().enforcement() != Enforcement::Off)
}

/// The place of the first layer whose key is more than a route or a host.
pub(super) fn first_to_name_callers(layers: &[&SurveyedLayer]) -> Option<usize> {
    let names_caller = |part: &KeyPart| !matches!(part, KeyPart::Route | KeyPart::Host);
    layers.iter().position(|layer| active_key(layer).is_some() && layer.key_parts().iter().any(names_caller))
}

pub(super) struct Needs {
    pub(super) fields: Vec<Field>,
    /// The names in `--field` that the stack has no use for.
    pub(super) unused: Vec<String>,
}

impl Needs {
    pub(super) fn of(layers: &[&SurveyedLayer], mappings: &[Mapping]) -> Self {
        let mut needs = Self { fields: Vec::new(), unused: Vec::new() };
        needs.add("time", Meaning::Time, Need::Always);
        needs.add("duration", Meaning::Duration, Need::Never);
        needs.add("status", Meaning::Status, Need::Never);
        needs.add("ip", Meaning::Address, Need::Never);
        let has_leaky_queue = layers.iter().any(|layer| matches!(layer.layer(), AnyLayer::LeakyQueue(_)));
        let of_callers = first_to_name_callers(layers).or(layers.iter().position(|it| active_key(it).is_some()));
        for (place, layer) in layers.iter().enumerate().filter(|(_, it)| it.layer().enforcement() != Enforcement::Off) {
            let need = match layer.layer() {
                AnyLayer::Custom(_) | AnyLayer::Outbound(_) => continue,
                AnyLayer::ConcurrencyLimit(_) | AnyLayer::Degrade(_) => Need::WithDurations,
                AnyLayer::PriorityShed(_) if !has_leaky_queue => Need::WithDurations,
                _ => Need::Always,
            };
            needs.add_for(layer, need, Some(place) == of_callers);
        }
        mappings.iter().for_each(|mapping| needs.map(mapping));
        needs
    }

    /// `at_most` is how much the layer itself is needed.
    fn add_for(&mut self, layer: &SurveyedLayer, at_most: Need, names_callers: bool) {
        let header = |name: &str| name.parse::<HeaderName>().map_or(Meaning::Key, Meaning::Header);
        for part in layer.key_parts() {
            let field = match part {
                KeyPart::Address => self.add("ip", Meaning::Address, at_most),
                KeyPart::Forwarded(name) => self.add(name, header(name), Need::Never),
                KeyPart::Header(name) => self.add(name, header(name), at_most),
                KeyPart::Bearer => self.add(AUTHORIZATION.as_str(), Meaning::Bearer, at_most),
                KeyPart::Host => self.add(HOST.as_str(), Meaning::Header(HOST), at_most),
                KeyPart::Route => self.add("route", Meaning::Route, at_most),
                KeyPart::Registered(name) => self.add(name, Meaning::Key, at_most),
                _ => continue,
            };
            field.identifies |= names_callers;
        }
        let is_breaker = matches!(layer.layer(), AnyLayer::CircuitBreaker(_));
        for (setting, meaning, need) in CLOSURES.into_iter().filter(|_| !is_breaker) {
            for name in layer.setting(setting).unwrap_or_default() {
                self.add(name, meaning.clone(), need.min(at_most));
            }
        }
        if layer.setting(METERED).is_some() {
            // With neither a report nor an estimate, every request would be free.
            self.add(METERED, Meaning::Cost, if layer.setting("cost").is_some() { Need::Never } else { at_most });
        }
        if matches!(layer.layer(), AnyLayer::PriorityShed(_)) && layer.setting("classify").is_none() {
            self.add(PRIORITY, Meaning::Priority, Need::Never);
        }
    }

    fn add(&mut self, name: &str, meaning: Meaning, need: Need) -> &mut Field {
        let FieldId(place) = self.find(name, &meaning).unwrap_or_else(|| {
            self.fields.push(Field { name: name.to_owned(), meaning, need, identifies: false, column: None });
            FieldId(self.fields.len() - 1)
        });
        let field = &mut self.fields[place];
        field.need = field.need.max(need);
        field
    }

    fn map(&mut self, Mapping { name, column }: &Mapping) {
        if name == PRIORITY {
            self.add(PRIORITY, Meaning::Priority, Need::Never);
        }
        let plain = name.to_ascii_lowercase();
        let plain = plain.strip_prefix("header:").unwrap_or(&plain).trim();
        let has_exact = self.fields.iter().any(|field| field.name == *name);
        let is_named = |field: &&mut Field| match has_exact {
            true => field.name == *name,
            false => field.name.eq_ignore_ascii_case(plain) || (plain == "bearer" && field.meaning == Meaning::Bearer),
        };
        if self.fields.iter_mut().filter(is_named).map(|field| field.column = Some(column.clone())).count() == 0 {
            self.unused.push(name.clone());
        }
    }

    pub(super) fn find(&self, name: &str, meaning: &Meaning) -> Option<FieldId> {
        self.fields.iter().position(|field| field.name == name && field.meaning == *meaning).map(FieldId)
    }

    /// The field that stands for the closure which one of a layer's settings names.
    pub(super) fn of_setting(&self, layer: &SurveyedLayer, setting: &str, meaning: &Meaning) -> Option<FieldId> {
        self.find(layer.setting(setting)?.first()?, meaning)
    }

    pub(super) fn carried_priority(&self) -> Option<FieldId> {
        self.find(PRIORITY, &Meaning::Priority)
    }

    pub(super) fn with_ids(&self) -> impl Iterator<Item = (FieldId, &Field)> {
        (0..).map(FieldId).zip(&self.fields)
    }

    /// Registers what the service's own code would.
    pub(super) fn closures(&self) -> PolicyBuilder {
        self.with_ids().fold(Policy::builder(), |names, (id, Field { name, meaning, .. })| match meaning {
            Meaning::Key => names.key(name, key::from_fn(move |head| Recorded::of(head).bytes(id).map(Key::from))),
            Meaning::Route => names.key(
                name,
                key::from_fn(move |head| Some(Key::from(Recorded::of(head).text(id).unwrap_or("unmatched")))),
            ),
            Meaning::Plan => names.plan_fn(name, move |head| Recorded::of(head).text(id).unwrap_or("default")),
            Meaning::Cost => names
                .cost(name, move |head| Recorded::of(head).number(id).unwrap_or(1))
                .final_cost(name, move |reply, charged| Recorded::of_reply(reply).number(id).unwrap_or(charged)),
            Meaning::Priority => names.priority(name, move |head| Recorded::of(head).priority(id).unwrap_or_default()),
            Meaning::Condition => names.condition(name, move |head| Recorded::of(head).bytes(id).is_some()),
            Meaning::Deadline => names.deadline(name, move |head| Recorded::of(head).span(id).map(Deadline::after)),
            _ => names,
        })
    }
}
