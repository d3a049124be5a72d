//! Level 2: the bounded table in which a layer keeps something for each key.

mod map;
mod slots;
mod table;

pub(crate) use slots::{Expires, Fingerprint, Full, KeyCount, KeyLocation, Slots};
pub(crate) use table::{Contents, DEFAULT_MAX_KEYS, KeyTable};
