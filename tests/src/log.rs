//! What this test's thread has logged.

use std::cell::RefCell;
use std::sync::Once;

use tracing::Level;

thread_local!(static TEXT: RefCell<String> = const { RefCell::new(String::new()) });

struct ThisThread;

impl std::io::Write for ThisThread {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        TEXT.with_borrow_mut(|text| text.push_str(&String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Every test calls this before it logs. `tracing` can switch an event off for good if a thread without a subscriber
/// meets it first.
pub fn start() {
    static SUBSCRIBED: Once = Once::new();
    SUBSCRIBED.call_once(|| tracing_subscriber::fmt().with_max_level(Level::INFO).with_writer(|| ThisThread).init());
}

/// The lines since the last call.
pub fn take() -> Vec<String> {
    TEXT.take().lines().map(Into::into).collect()
}
