//! Files that must be refused, and left as they are.

use std::fs;

use tower_weir_backlog::{Backlog, DiskStore, OpenError, OpenErrorKind};
use weir_tests::backlog::{Rig, Site};

use crate::Disk;

const TEXT: &[u8] = b"4000000009";

/// The bytes of a file with ten jobs: while it was open, as a crash would leave it, and once it was closed.
async fn crashed_and_closed() -> [Vec<u8>; 2] {
    let disk = Disk::new();
    let rig = Rig::start(&disk).await;
    rig.store(4_000_000_000..4_000_000_010).await;
    let crashed = fs::read(&disk.path).unwrap();
    rig.backlog.shutdown().await.unwrap();
    [crashed, fs::read(&disk.path).unwrap()]
}

async fn open_copy(disk: &Disk, bytes: &[u8]) -> Result<DiskStore, OpenError> {
    fs::write(&disk.path, bytes).unwrap();
    DiskStore::open(&disk.path).await.inspect_err(|error| {
        assert!(fs::read(&disk.path).unwrap() == bytes, "the file changed, though it {error}");
        assert!(error.to_string().contains("jobs.backlog"), "{error}");
    })
}

async fn refusal(bytes: &[u8]) -> OpenError {
    open_copy(&Disk::new(), bytes).await.unwrap_err()
}

#[tokio::test]
async fn newer_file_is_refused() {
    let [_, mut bytes] = crashed_and_closed().await;
    bytes[16] = 2;
    let error = refusal(&bytes).await;
    assert!(matches!(error.kind(), OpenErrorKind::Newer { version: 2 }), "{error}");
}

#[tokio::test]
async fn foreign_file_is_refused() {
    let [_, ours] = crashed_and_closed().await;
    let bare_database = &ours[4096..];
    for bytes in [b"x", &b"shopping list\n".repeat(1000)[..], &[0; 8192], bare_database] {
        let error = refusal(bytes).await;
        assert!(matches!(error.kind(), OpenErrorKind::Foreign), "{error}");
    }
}

#[tokio::test]
async fn file_that_is_cut_short_is_refused() {
    for bytes in crashed_and_closed().await {
        for len in [16, 20, 4096, 4200, 8192, 12_288] {
            let error = refusal(&bytes[..len]).await;
            assert!(matches!(error.kind(), OpenErrorKind::Damaged { .. }), "at {len}: {error}");
        }
    }
}

#[tokio::test]
async fn damage_to_the_newest_job_is_reported_even_after_a_crash() {
    for mut bytes in crashed_and_closed().await {
        while let Some(at) = bytes.windows(TEXT.len()).position(|window| window == TEXT) {
            bytes[at] = b'3';
        }
        let error = refusal(&bytes).await;
        assert!(matches!(error.kind(), OpenErrorKind::Damaged { .. }), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn overwritten_page_is_reported_or_harmless() {
    let (mut random, mut refused) = (fastrand::Rng::with_seed(5), 0);
    for sound in crashed_and_closed().await {
        let used = sound.chunks(4096).enumerate().filter(|(_, page)| page.iter().any(|byte| *byte != 0));
        for (page, _) in used {
            let (disk, mut bytes) = (Disk::new(), sound.clone());
            random.fill(&mut bytes[page * 4096..][..4096]);
            let Ok(store) = open_copy(&disk, &bytes).await else {
                refused += 1;
                continue;
            };
            let backlog = Backlog::builder().store(store).handler(|_, _: u32| async { Ok(()) }).build().unwrap();
            weir_tests::backlog::until(|| backlog.stats().replayed == 10).await;
        }
    }
    assert!(refused >= 8, "only {refused} were refused");
}

#[tokio::test]
async fn open_file_is_refused_until_it_is_closed() {
    let disk = Disk::new();
    let rig = Rig::start(&disk).await;
    rig.store([1]).await;
    let before = fs::read(&disk.path).unwrap();
    let error = DiskStore::open(&disk.path).await.unwrap_err();
    assert!(matches!(error.kind(), OpenErrorKind::InUse), "{error}");
    assert!(fs::read(&disk.path).unwrap() == before);
    rig.backlog.shutdown().await.unwrap();
    disk.open().await;
}

#[tokio::test]
async fn file_whose_creation_was_interrupted_starts_empty() {
    for bytes in [&b""[..], b"weir unfinished\n\x01\0\0\0 half a database"] {
        let disk = Disk::new();
        drop(open_copy(&disk, bytes).await.unwrap());
        let rig = Rig::start(&disk).await;
        rig.store([1]).await;
        assert_eq!(rig.backlog.stats().waiting, 1);
    }
}

#[tokio::test]
async fn missing_directories_are_made_and_a_directory_is_not_a_file() {
    let disk = Disk::new();
    DiskStore::open(disk.path.join("a/b")).await.unwrap();
    let error = DiskStore::open(&disk.path).await.unwrap_err();
    assert!(matches!(error.kind(), OpenErrorKind::Io(_)), "{error}");
}
