//! The meter of a build without the `metrics` feature.

use super::{Event, Level};
use crate::base::clock::Nanos;
use crate::base::name::Name;

#[derive(Clone)]
pub(crate) struct Meter(Gauges);

impl Meter {
    pub(crate) fn new(_kind: &'static str, _name: Name, _previous: Option<&Self>) -> Self {
        Self(Gauges)
    }

    pub(crate) fn gauges(&self) -> &Gauges {
        &self.0
    }

    #[inline]
    pub(crate) fn count(&self, _: Event) {}

    #[inline]
    pub(crate) fn waited(&self, _: Nanos) {}
}

#[derive(Clone)]
pub(crate) struct Gauges;

impl Gauges {
    #[inline]
    pub(crate) fn add(&self, _: Level, _change: i64) {}
}
