//! Accept writes while a feature is degraded, and apply them when it recovers.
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
//! A job runs at once if the feature is healthy and no other job is waiting. Otherwise the job is stored before
//! `submit` returns. Stored jobs are replayed later, in order and at a set pace.
//!
//! Each job is applied **at least once**, so your handler must ignore duplicates. A duplicate has the same [`JobId`].
//!
//! [`Failure`] explains what happens to a job that fails. To keep jobs somewhere other than a file, implement
//! [`store::Store`].
//!
//! The `metrics` feature reports `weir_backlog_depth` and `weir_backlog_dead_letters` to the recorder that you install.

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
