//! Follows a file by reading it again and again.
//!
//! Unlike change notices, that sees through renames, swapped links, network mounts and edits that keep the time stamp.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::{PolicyError, file};

const INTERVAL: Duration = Duration::from_millis(100);
/// A file that is cut short can be valid, so contents count only once they have stayed the same for this long.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// Tells `on_change` of new contents until the sender of `alive` is dropped. `text` is what the file held at first.
pub(crate) fn start(
    alive: Receiver<()>,
    path: PathBuf,
    text: String,
    on_change: impl Fn(&Path, Result<&str, &PolicyError>) + Send + 'static,
) -> Result<(), PolicyError> {
    let watch = move || {
        let mut handled = Ok(text);
        let (mut seen, mut since) = (handled.clone(), Instant::now());
        while alive.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let contents = file::read(&path);
            if contents != seen {
                (seen, since) = (contents, Instant::now());
            } else if contents != handled && since.elapsed() >= SETTLING_TIME {
                on_change(&path, contents.as_deref());
                handled = contents;
            }
        }
    };
    match thread::Builder::new().name("weir-policy".to_owned()).spawn(watch) {
        Ok(_) => Ok(()),
        Err(error) => Err(PolicyError::new(format!("the thread that watches the file cannot start: {error}"))),
    }
}
