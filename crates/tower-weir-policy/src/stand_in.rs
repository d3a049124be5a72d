//! What takes the place of code while a file is read without it.

use std::future::pending;
use std::sync::Arc;

use parking_lot::Mutex;
use tower_weir::Quota;
use tower_weir::store::{
    Call, LeaseCall, LeaseFuture, LeaseStore, OverrideEntry, OverrideFuture, OverridePage, OverrideStore, Store,
    StoreFuture,
};

/// A name that a file uses and that code must register.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub(crate) method: &'static str,
    pub(crate) name: String,
    pub(crate) setting: String,
    pub(crate) resembles: Option<String>,
}

impl Name {
    /// The method of [`PolicyBuilder`](crate::PolicyBuilder) that registers it, such as `cost`.
    pub fn method(&self) -> &str {
        self.method
    }

    /// The name itself. It is empty for `default_store`, which takes none.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key of the file that has it as its value, such as `skip_if`.
    pub fn setting(&self) -> &str {
        &self.setting
    }

    /// A value that needs no code and that this name may be a misspelling of.
    pub fn resembles(&self) -> Option<&str> {
        self.resembles.as_deref()
    }
}

/// The names that have had a stand-in so far.
#[derive(Clone, Default)]
pub(crate) struct Unregistered(Arc<Mutex<Vec<Name>>>);

impl Unregistered {
    pub(crate) fn note(&self, method: &'static str, name: &str, setting: &str, resembles: Option<&str>) {
        let (name, setting, resembles) = (name.to_owned(), setting.to_owned(), resembles.map(str::to_owned));
        self.0.lock().push(Name { method, name, setting, resembles });
    }

    pub(crate) fn sorted(&self) -> Vec<Name> {
        let mut names = self.0.lock().clone();
        names.sort();
        names.dedup();
        names
    }
}

/// Claims that it can keep anything, so that the settings around it are checked. No request ever reaches it.
pub(crate) struct AnyStore;

impl Store for AnyStore {
    fn check(&self, _: &Quota) -> Result<(), String> {
        Ok(())
    }

    fn call(&self, _: Call) -> StoreFuture {
        Box::pin(pending())
    }

    fn leases(&self) -> Option<Arc<dyn LeaseStore>> {
        Some(Arc::new(Self))
    }

    fn overrides(&self) -> Result<Arc<dyn OverrideStore>, String> {
        Ok(Arc::new(Self))
    }
}

impl LeaseStore for AnyStore {
    fn call(&self, _: LeaseCall) -> LeaseFuture {
        Box::pin(pending())
    }
}

impl OverrideStore for AnyStore {
    fn write<'a>(&'a self, _: &'a str, _: OverrideEntry, _: usize) -> OverrideFuture<'a, bool> {
        Box::pin(pending())
    }

    fn read<'a>(&'a self, _: &'a str, _: &'a str) -> OverrideFuture<'a, OverridePage> {
        Box::pin(pending())
    }
}
