//! The stock's atomics and lock. In this crate's unit tests they are loom's, for the models of `memory`.

#[cfg(test)]
pub(crate) use loom::sync::{RwLockReadGuard, atomic::AtomicU64};
#[cfg(not(test))]
pub(crate) use {
    parking_lot::{RwLock, RwLockReadGuard},
    std::sync::atomic::AtomicU64,
};

#[cfg(test)]
#[derive(Default)]
pub(crate) struct RwLock<T>(loom::sync::RwLock<T>);

#[cfg(test)]
impl<T> RwLock<T> {
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().expect("no thread has panicked")
    }

    pub(crate) fn write(&self) -> loom::sync::RwLockWriteGuard<'_, T> {
        self.0.write().expect("no thread has panicked")
    }
}
