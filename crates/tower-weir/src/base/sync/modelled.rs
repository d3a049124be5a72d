//! Loom's primitives, in the shapes of the real ones. They work only inside [`check`](super::model::check).

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::ops::Deref;
use std::sync::atomic::Ordering;

pub(crate) use loom::sync::MutexGuard;
use loom::sync::atomic;

/// Loom's macro does not take `const`.
macro_rules! loom_thread_local {
    ($(static $name:ident: $type:ty = const $value:block;)*) => {
        loom::thread_local!($(static $name: $type = $value;)*);
    };
}

pub(crate) use loom_thread_local as thread_local;

/// Loom replays each execution, so a key must fall into the same shard every time.
pub(crate) type RandomState = BuildHasherDefault<DefaultHasher>;

/// And into the same one in every run, so that a model always checks the same executions.
pub(crate) struct SharedSeed;

impl SharedSeed {
    pub(crate) fn global_random() -> &'static foldhash::SharedSeed {
        foldhash::SharedSeed::global_fixed()
    }
}

#[derive(Default)]
pub(crate) struct Atomic<A>(A);

pub(crate) type AtomicU64 = Atomic<atomic::AtomicU64>;
pub(crate) type AtomicUsize = Atomic<atomic::AtomicUsize>;

impl<A> Atomic<A> {
    pub(crate) fn new(value: impl Into<A>) -> Self {
        Self(value.into())
    }
}

impl<A> Deref for Atomic<A> {
    type Target = A;

    fn deref(&self) -> &A {
        if let Some(turnstile) = TURNSTILE.get() {
            turnstile.fetch_add(1, Ordering::Relaxed);
        }
        &self.0
    }
}

impl AtomicU64 {
    /// Loom leaves a plain store unordered with another thread's compare-and-swap, which no machine does.
    pub(crate) fn store(&self, value: u64, order: Ordering) {
        self.swap(value, order);
    }
}

impl From<u64> for AtomicU64 {
    fn from(value: u64) -> Self {
        Self::new(value)
    }
}

#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().expect("no thread has panicked")
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}

std::thread_local! {
    /// All the threads of a model share one real thread.
    static STATICS: RefCell<Vec<(*const StaticU64, &'static AtomicU64)>> = const { RefCell::new(Vec::new()) };
    /// If there is one, every atomic step writes to it first. Loom then takes all steps to conflict, and skips none.
    static TURNSTILE: Cell<Option<&'static atomic::AtomicU64>> = const { Cell::new(None) };
}

pub(super) fn start_execution(tries_every_step: bool) {
    STATICS.take();
    TURNSTILE.set(tries_every_step.then(|| &*Box::leak(Box::default())));
}

/// A static that starts afresh in each execution. Loom's own are gone before thread-locals are dropped.
pub(crate) struct StaticU64(u64);

impl StaticU64 {
    pub(crate) const fn new(value: u64) -> Self {
        Self(value)
    }
}

impl Deref for StaticU64 {
    type Target = AtomicU64;

    fn deref(&self) -> &AtomicU64 {
        STATICS.with_borrow_mut(|statics| match statics.iter().find(|(owner, _)| std::ptr::eq(*owner, self)) {
            Some((_, atomic)) => *atomic,
            None => statics.push_mut((self, Box::leak(Box::new(AtomicU64::new(self.0))))).1,
        })
    }
}
