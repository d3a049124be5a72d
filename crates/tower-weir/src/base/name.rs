//! The name of a layer or plan.

use std::fmt;

const MAX_LEN: usize = 63;

/// Text that is safe in a header, a log line and a store key. It is held inline, so that a refusal
/// copies it without touching a reference count that every thread shares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Name {
    len: u8,
    bytes: [u8; MAX_LEN],
}

const fn is_allowed(byte: u8) -> bool {
    matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\')
}

impl Name {
    pub(crate) fn new(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > MAX_LEN || !text.bytes().all(is_allowed) {
            return Err(format!(
                "({text:?}) is not usable; give 1 to {MAX_LEN} printable ASCII characters, without quotes or backslashes"
            ));
        }
        Ok(Self::lossy(text))
    }

    /// Cuts the text to length, and puts `?` for each byte that is not allowed.
    pub(crate) const fn lossy(text: &str) -> Self {
        let (text, mut bytes, mut len) = (text.as_bytes(), [0; MAX_LEN], 0);
        while len < text.len() && len < MAX_LEN {
            bytes[len] = if is_allowed(text[len]) { text[len] } else { b'?' };
            len += 1;
        }
        Self { len: len as u8, bytes }
    }

    pub(crate) fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..usize::from(self.len)]).unwrap_or_default()
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
