//! What has been logged, by this test's thread or by all.

use std::cell::RefCell;
use std::sync::{Mutex, Once};

use tracing::Level;

thread_local!(static THIS_THREAD: RefCell<String> = const { RefCell::new(String::new()) });
static ALL_THREADS: Mutex<String> = Mutex::new(String::new());

struct Log;

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        THIS_THREAD.with_borrow_mut(|log| log.push_str(&text));
        ALL_THREADS.lock().expect("no writer has panicked").push_str(&text);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Every test calls this before it logs, usually through its rig. `tracing` can switch an event off for good if a thread
/// meets it while the subscriber is being installed.
pub fn start() {
    static SUBSCRIBED: Once = Once::new();
    SUBSCRIBED.call_once(|| {
        // Colours are on if any crate in the build asks for them, as loom does.
        tracing_subscriber::fmt().with_ansi(false).with_max_level(Level::INFO).with_writer(|| Log).init();
        tracing::callsite::rebuild_interest_cache();
    });
}

/// This thread's lines since the last call.
pub fn take() -> Vec<String> {
    THIS_THREAD.take().lines().map(Into::into).collect()
}

/// All that any thread has logged, other tests' too.
pub fn text() -> String {
    ALL_THREADS.lock().expect("no writer has panicked").clone()
}
