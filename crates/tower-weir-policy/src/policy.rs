//! The policy in force, and the change from one to the next.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::Mutex;
use tower_weir::AnyLayer;

use crate::document::{self, Stacks, Succession};
use crate::error::{quoted, suggest};
use crate::outgoing::Outgoing;
use crate::registry::Registry;
use crate::stack::Mount;
use crate::{PolicyError, Stack, watch};

/// A loaded policy. Call [`stack`](Self::stack) to get a layer to mount.
///
/// Clones are handles to the same policy. A watched file stays watched for as long as any clone, any [`Stack`], or any
/// service made by a stack is alive.
#[derive(Clone)]
pub struct Policy(Arc<Shared>);

struct Shared {
    registry: Registry,
    current: ArcSwap<Generation>,
    last_error: ArcSwapOption<PolicyError>,
    /// The stacks that code has asked for. Holding the lock keeps reloads apart. No request takes it.
    mounts: Mutex<BTreeMap<String, Weak<Mount>>>,
    /// Dropping it ends the watcher.
    _alive: Sender<()>,
}

struct Generation {
    number: u64,
    applied_at: SystemTime,
    text: String,
    stacks: Stacks,
}

impl Policy {
    pub(crate) fn start(registry: Registry, text: String, watched: Option<PathBuf>) -> Result<Self, PolicyError> {
        let stacks = document::read(&text, &registry, &Succession::default())?;
        let (sender, alive) = mpsc::channel();
        let shared = Arc::new(Shared {
            registry,
            current: ArcSwap::from_pointee(Generation {
                number: 1,
                applied_at: SystemTime::now(),
                text: text.clone(),
                stacks,
            }),
            last_error: ArcSwapOption::empty(),
            mounts: Mutex::default(),
            _alive: sender,
        });
        if let Some(path) = watched {
            let policy = Arc::downgrade(&shared);
            watch::start(alive, path, text, move |path, contents| {
                if let Some(policy) = policy.upgrade() {
                    policy.follow(path, contents);
                }
            })?;
        }
        Ok(Self(shared))
    }

    /// Returns the named stack as a single layer, which picks up every reload. It fails if the policy has no such
    /// stack.
    ///
    /// While the layer or a service made by it is alive, a reload that lacks this stack is rejected.
    pub fn stack(&self, name: &str) -> Result<Stack, PolicyError> {
        let mut mounts = self.0.mounts.lock();
        if let Some(mount) = mounts.get(name).and_then(Weak::upgrade) {
            return Ok(Stack::new(mount));
        }
        let stacks = &self.0.current.load().stacks;
        let layers = stacks.get(name).ok_or_else(|| {
            PolicyError::new(format!("the policy has no stack {}; {}", quoted(name), suggest(name, stacks.names())))
        })?;
        let mount = Arc::new(Mount::new(name, layers, self.0.clone()));
        mounts.insert(name.to_owned(), Arc::downgrade(&mount));
        Ok(Stack::new(mount))
    }

    /// Replaces the policy with this TOML text now. If the text is invalid, nothing changes.
    ///
    /// If a file is being watched, its next change replaces this text.
    pub fn reload(&self, text: &str) -> Result<(), PolicyError> {
        let mut mounts = self.0.mounts.lock();
        self.0.record(self.0.apply(&mut mounts, text))
    }

    /// Returns every current layer with the name of its stack.
    ///
    /// Stacks are in the order of the file, and their layers are listed outermost first. A reload replaces the layers,
    /// so call this again instead of keeping the result.
    pub fn layers(&self) -> Vec<(String, AnyLayer)> {
        self.0.current.load().stacks.layers().map(|(stack, its)| (stack.to_owned(), its.layer.clone())).collect()
    }

    /// Returns the policy's version number, which starts at 1 and goes up by one with each successful reload.
    pub fn generation(&self) -> u64 {
        self.0.current.load().number
    }

    /// When the running policy was loaded, or last reloaded.
    pub fn applied_at(&self) -> SystemTime {
        self.0.current.load().applied_at
    }

    /// Returns why the latest reload was rejected, or `None` if the latest file or text is in force.
    pub fn last_error(&self) -> Option<PolicyError> {
        self.0.last_error.load().as_deref().cloned()
    }
}

impl Shared {
    /// Takes in what the watched file has come to hold.
    fn follow(&self, path: &Path, contents: Result<&str, &PolicyError>) {
        let mut mounts = self.mounts.lock();
        let outcome = match contents {
            Ok(text) if text == self.current.load().text => {
                if self.last_error.load().is_some() {
                    tracing::info!(path = %path.display(), "the file holds the running policy again");
                }
                Ok(())
            }
            Ok(text) => self.apply(&mut mounts, text),
            Err(error) => Err(error.clone()),
        };
        _ = self.record(outcome.map_err(|error| error.in_file(path)));
    }

    fn apply(&self, mounts: &mut BTreeMap<String, Weak<Mount>>, text: &str) -> Result<(), PolicyError> {
        mounts.retain(|_, mount| mount.strong_count() > 0);
        // Rebuilding changes live limits, so whatever can go wrong must first do so on layers that nobody uses.
        let dry_run = document::read(text, &self.registry, &Succession::default())?;
        if let Some(lost) = mounts.keys().find(|name| dry_run.get(name).is_none()) {
            let mend = format!("keep it, if only as an empty [stacks.{lost}]");
            let nearest = suggest(lost, dry_run.names());
            return Err(PolicyError::new(format!("the stack {lost:?} is in use but missing; {mend}; {nearest}")));
        }

        let previous = self.current.load_full();
        let succession = Succession::between(&previous.stacks, &dry_run);
        let mounts: Vec<_> =
            mounts.iter().filter_map(|(name, mount)| Some((name.as_str(), mount.upgrade()?))).collect();
        let retired = mounts.iter().flat_map(|(name, mount)| mount.retired().into_iter().map(|its| (*name, its)));
        let outgoing = Outgoing::new(retired.chain(previous.stacks.layers().map(|(name, its)| (name, its.member()))));

        outgoing.relax(&succession);
        let stacks = document::read(text, &self.registry, &succession)?;
        for (name, mount) in &mounts {
            mount.replace(stacks.get(name).unwrap_or_default());
        }
        outgoing.follow(&succession);
        let number = previous.number + 1;
        self.current.store(Arc::new(Generation {
            number,
            applied_at: SystemTime::now(),
            text: text.to_owned(),
            stacks,
        }));
        tracing::info!(generation = number, added = ?succession.added, removed = ?succession.removed, "policy reloaded");
        Ok(())
    }

    fn record(&self, outcome: Result<(), PolicyError>) -> Result<(), PolicyError> {
        if let Err(error) = &outcome {
            tracing::error!(generation = self.current.load().number, %error, "policy refused; the running one stays");
        }
        self.last_error.store(outcome.clone().err().map(Arc::new));
        outcome
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").field("generation", &self.generation()).finish_non_exhaustive()
    }
}
