//! The stock's atomics and lock. In this crate's unit tests they are loom's, for the models of `memory`.

#[cfg(test)]
pub(crate) use modelled::{AtomicU64, RwLock, RwLockReadGuard};
#[cfg(not(test))]
pub(crate) use {
    parking_lot::{RwLock, RwLockReadGuard},
    std::sync::atomic::AtomicU64,
};

#[cfg(test)]
mod modelled {
    use std::ops::Deref;

    pub(crate) use loom::sync::RwLockReadGuard;
    use loom::sync::{RwLockWriteGuard, atomic};

    #[derive(Debug)]
    pub(crate) struct AtomicU64 {
        value: atomic::AtomicU64,
        /// Written before every step. Loom would miss a race between a load and a store that follows another load.
        turnstile: atomic::AtomicU64,
    }

    impl AtomicU64 {
        pub(crate) fn new(value: u64) -> Self {
            Self { value: value.into(), turnstile: 0.into() }
        }
    }

    impl Deref for AtomicU64 {
        type Target = atomic::AtomicU64;

        fn deref(&self) -> &Self::Target {
            self.turnstile.fetch_add(1, atomic::Ordering::Relaxed);
            &self.value
        }
    }

    #[derive(Default)]
    pub(crate) struct RwLock<T>(loom::sync::RwLock<T>);

    impl<T> RwLock<T> {
        pub(crate) fn read(&self) -> RwLockReadGuard<'_, T> {
            self.0.read().expect("no thread has panicked")
        }

        pub(crate) fn write(&self) -> RwLockWriteGuard<'_, T> {
            self.0.write().expect("no thread has panicked")
        }
    }
}
