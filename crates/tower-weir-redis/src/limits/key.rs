//! The names of Redis keys.

use std::fmt::Write;

use tower_weir::store::Call;

/// The `1` is the version of both the names and what they hold.
const PREFIX: &str = "weir:limit:1:";
const HEX: &[u8; 16] = b"0123456789ABCDEF";

/// The hash that holds one budget. All that varies is in braces, so that a receipt can share its cluster slot.
pub(super) fn of_budget(call: &Call) -> String {
    let mut name = String::with_capacity(96);
    name.push_str(PREFIX);
    for (separator, part) in [('{', call.limit().as_bytes()), (':', call.plan().as_bytes()), (':', call.key())] {
        name.push(separator);
        for &byte in part {
            match byte {
                b'-' | b'.' | b'_' | b'/' | b'@' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => name.push(byte.into()),
                _ => name.extend([b'%', HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]].map(char::from)),
            }
        }
    }
    name.push('}');
    name
}

/// Where the reply to a batch is kept, for a second copy of the batch to find.
pub(super) fn of_receipt(first_budget: &str, sender: u64, batch: u64) -> String {
    let mut name = String::with_capacity(first_budget.len() + 48);
    _ = write!(name, "{first_budget}:receipt:{sender:x}:{batch:x}");
    name
}
