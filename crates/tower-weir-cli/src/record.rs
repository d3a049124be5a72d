//! One request of a log, packed for sorting.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use tower_weir::Priority;

use crate::field::FieldId;

/// By rank.
pub(crate) const PRIORITIES: [(&str, Priority); 5] = [
    ("background", Priority::BACKGROUND),
    ("low", Priority::LOW),
    ("normal", Priority::NORMAL),
    ("high", Priority::HIGH),
    ("critical", Priority::CRITICAL),
];

/// Nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) i64);

impl Moment {
    pub(crate) const NANOS_PER_SECOND: i64 = 1_000_000_000;

    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    pub(crate) fn timestamp(self) -> Timestamp {
        Timestamp::from_nanosecond(self.0.into()).unwrap_or_default()
    }

    pub(crate) fn system_time(self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.since(Self(0))
    }
}

/// The value of each field in turn, after two bytes of length. A field that the line lacks is empty.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a>(pub(crate) &'a [u8]);

impl<'a> Record<'a> {
    /// Appends the value that `write` makes.
    pub(crate) fn pack(
        record: &mut Vec<u8>,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), String>,
    ) -> Result<(), String> {
        let start = record.len();
        record.extend([0; 2]);
        write(record)?;
        let length = u16::try_from(record.len() - start - 2).map_err(|_| "is over 64 KiB long")?;
        record[start..start + 2].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }

    pub(crate) fn values(self) -> impl Iterator<Item = &'a [u8]> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            let value;
            (value, rest) = after.split_at_checked(u16::from_le_bytes(*length).into())?;
            Some(value)
        })
    }

    pub(crate) fn bytes(self, field: FieldId) -> Option<&'a [u8]> {
        self.values().nth(field.0).filter(|value| !value.is_empty())
    }

    /// The number of the set of columns that it was read with. The time itself is the key by which records are sorted.
    pub(crate) fn sheet(self) -> usize {
        self.bytes(FieldId::TIME).and_then(|bytes| bytes.try_into().ok()).map_or(0, u32::from_le_bytes) as usize
    }

    pub(crate) fn text(self, field: FieldId) -> Option<&'a str> {
        str::from_utf8(self.bytes(field)?).ok()
    }

    pub(crate) fn number(self, field: FieldId) -> Option<u64> {
        self.bytes(field)?.try_into().ok().map(u64::from_le_bytes)
    }

    pub(crate) fn span(self, field: FieldId) -> Option<Duration> {
        self.number(field).map(Duration::from_nanos)
    }

    pub(crate) fn priority(self, field: FieldId) -> Option<Priority> {
        PRIORITIES.get(usize::try_from(self.number(field)?).ok()?).map(|(_, priority)| *priority)
    }

    /// The client's address. If the log has a host's name, the address stands for it and the name follows.
    pub(crate) fn address(self) -> Option<(IpAddr, &'a [u8])> {
        match self.bytes(FieldId::ADDRESS)? {
            &[a, b, c, d] => Some((IpAddr::from([a, b, c, d]), &[])),
            longer => longer.split_first_chunk::<16>().map(|(octets, name)| (IpAddr::from(*octets), name)),
        }
    }
}
