//! Follows a file by reading it again and again.
//!
//! Unlike change notices, that sees through renames, swapped links, network mounts and edits that keep the time stamp.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crate::policy::Shared;
use crate::{PolicyError, file};

const INTERVAL: Duration = Duration::from_millis(100);
/// A file that is cut short can be valid, so contents count only once they have stayed the same for this long.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// Watches until the sender of `alive` is dropped. `text` is what the file held when the policy was loaded.
pub(crate) fn start(policy: &Arc<Shared>, alive: Receiver<()>, path: PathBuf, text: String) -> Result<(), PolicyError> {
    let policy = Arc::downgrade(policy);
    let thread = thread::Builder::new().name("weir-policy".to_owned());
    match thread.spawn(move || watch(&policy, &alive, path, text)) {
        Ok(_) => Ok(()),
        Err(error) => Err(PolicyError::new(format!("the thread that watches the file cannot start: {error}"))),
    }
}

fn watch(policy: &Weak<Shared>, alive: &Receiver<()>, path: PathBuf, text: String) {
    let mut handled = Ok(text);
    let (mut seen, mut since) = (handled.clone(), Instant::now());
    while alive.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
        let contents = file::read(&path);
        if contents != seen {
            (seen, since) = (contents, Instant::now());
        } else if contents != handled && since.elapsed() >= SETTLING_TIME {
            let Some(policy) = policy.upgrade() else { return };
            policy.follow(&path, contents.as_deref());
            handled = contents;
        }
    }
}
