//! The atomics, locks and hash seeds that the layers are built from. In this crate's unit tests they are loom's, so that the
//! `loom_tests` beside the code run that very code under every interleaving.

#[cfg(test)]
pub(crate) mod model;
#[cfg(test)]
mod modelled;

#[cfg(test)]
pub(crate) use modelled::*;
#[cfg(not(test))]
pub(crate) use {
    foldhash::SharedSeed,
    parking_lot::{Mutex, MutexGuard},
    std::hash::RandomState,
    std::sync::atomic::{AtomicU64, AtomicU64 as StaticU64, AtomicUsize},
    std::thread_local,
};
