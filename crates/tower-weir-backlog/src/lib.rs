//! Accepts writes while a feature is degraded, and applies them when it returns.
//!
//! A job runs at once if the feature is healthy and nothing waits. Otherwise it is stored before the caller is told
//! so, and replayed later: in order, at a set pace, and **at least once**. A handler must therefore drop repeats,
//! which it knows by their [`JobId`].
//!
//! ```
//! # #[cfg(feature = "disk")]
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use tower_weir_backlog::{Backlog, DiskStore, JobId, Submitted};
//! # async fn insert_unless_present(_: JobId, _: String) -> std::io::Result<()> { Ok(()) }
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("reviews.backlog");
//!
//! let backlog = Backlog::builder()
//!     .store(DiskStore::open(path).await?)
//!     .degraded_when(|| true) // usually `move || degrade.is_degraded()`
//!     .handler(|id, review: String| async move { Ok(insert_unless_present(id, review).await?) })
//!     .build()?;
//!
//! assert!(matches!(backlog.submit(&"Fits well.".to_owned()).await?, Submitted::Stored(_)));
//! backlog.shutdown().await?;
//! # Ok(())
//! # }
//! # #[cfg(not(feature = "disk"))]
//! # fn main() {}
//! ```
//!
//! [`Failure`] tells what becomes of a job that fails. To keep jobs somewhere else, implement [`store::Store`].
//! The `metrics` feature gives the installed recorder `weir_backlog_depth` and `weir_backlog_dead_letters`.

#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod store;

mod backlog;
mod backoff;
mod builder;
mod config;
mod dead_letter;
#[cfg(feature = "metrics")]
mod depth;
#[cfg(feature = "disk")]
mod disk;
mod error;
mod failure;
mod id;
mod poison_detector;
mod replay;
mod shared;
mod stats;

pub use backlog::{Backlog, Submitted};
pub use builder::BacklogBuilder;
pub use config::ConfigError;
pub use dead_letter::DeadLetter;
#[cfg(feature = "disk")]
pub use disk::{DiskStore, OpenError, OpenErrorKind};
pub use error::BacklogError;
pub use failure::Failure;
pub use id::{JobId, ParseJobIdError};
pub use stats::Stats;
