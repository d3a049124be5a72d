//! Shared cells for readings and settings, which order nothing else.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::clock::{Moment, Nanos};
use crate::base::sync::AtomicU64;

/// A value that fits in 64 bits.
pub(crate) trait Word: Copy {
    fn pack(self) -> u64;
    fn unpack(bits: u64) -> Self;
}

macro_rules! words {
    ($($type:ty: $pack:expr, $unpack:expr;)*) => {$(
        impl Word for $type {
            #[inline]
            fn pack(self) -> u64 {
                $pack(self)
            }

            #[inline]
            fn unpack(bits: u64) -> Self {
                $unpack(bits)
            }
        }
    )*};
}

words! {
    f64: f64::to_bits, f64::from_bits;
    bool: u64::from, |bits| bits != 0;
    usize: |count| count as u64, |bits| bits as usize;
    Nanos: |span: Nanos| span.0, Nanos;
    Option<Nanos>:
        |span: Option<Nanos>| span.map_or(u64::MAX, |span| span.0),
        |bits| (bits != u64::MAX).then_some(Nanos(bits));
    Moment: |moment: Moment| moment.0, Moment;
}

/// A typed atomic cell with relaxed ordering.
#[derive(Default)]
pub(crate) struct Shared<T>(AtomicU64, PhantomData<T>);

impl<T: Word> Shared<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(AtomicU64::new(value.pack()), PhantomData)
    }

    #[inline]
    pub(crate) fn get(&self) -> T {
        T::unpack(self.0.load(Relaxed))
    }

    #[inline]
    pub(crate) fn set(&self, value: T) {
        self.0.store(value.pack(), Relaxed);
    }

    /// Of several threads that make the same change, exactly one gets `true`.
    pub(crate) fn change(&self, from: T, to: T) -> bool {
        self.0.compare_exchange(from.pack(), to.pack(), Relaxed, Relaxed).is_ok()
    }
}
