//! Following a file, in real time. Cases run side by side, since each change takes a second to count.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{RwLock, RwLockReadGuard};
use std::thread::{self, sleep};
use std::time::Instant;

use tempfile::TempDir;
use tower_weir_policy::Policy;
use weir_tests::log;
use weir_tests::{MILLISECOND, SECOND};

use crate::rig::{SAMPLE, api, layer};

/// Held alone by the test that counts threads.
static WATCHERS: RwLock<()> = RwLock::new(());

fn workers(limit: usize) -> String {
    api(&format!("concurrency_limit.limit = {limit}"))
}

fn wait_until(is_so: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < 30 * SECOND, "it never came about");
        sleep(10 * MILLISECOND);
    }
}

/// A watched file whose limit is 1.
struct Watched {
    policy: Policy,
    path: PathBuf,
    folder: TempDir,
    _turn: RwLockReadGuard<'static, ()>,
}

impl Watched {
    fn new() -> Self {
        Self::made_by(|path| fs::write(path, workers(1)).unwrap())
    }

    fn made_by(make: impl FnOnce(&Path)) -> Self {
        let (_turn, folder) = (WATCHERS.read().unwrap(), tempfile::tempdir().unwrap());
        let path = folder.path().join("policy.toml");
        make(&path);
        Self { policy: Policy::builder().watch(&path).unwrap(), path, folder, _turn }
    }

    fn limit(&self) -> usize {
        layer(&self.policy, "api.concurrency_limit").stats().limit.unwrap()
    }

    fn assert_comes_to(&self, limit: usize, generation: u64) {
        wait_until(|| self.policy.generation() == generation && self.policy.last_error().is_none());
        assert_eq!(self.limit(), limit);
    }
}

fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, run: impl Fn(T) + Sync) {
    thread::scope(|scope| cases.into_iter().for_each(|case| _ = scope.spawn(|| run(case))));
}

#[test]
fn each_way_of_saving_is_followed_twice() {
    let saves: [fn(&Watched, &str); 4] = [
        |file, text| fs::write(&file.path, text).unwrap(),
        |file, text| {
            let draft = file.folder.path().join(".policy.toml.swp");
            fs::write(&draft, text).and_then(|()| fs::rename(&draft, &file.path)).unwrap();
        },
        |file, text| {
            fs::rename(&file.path, file.path.with_extension("toml~")).unwrap();
            sleep(200 * MILLISECOND);
            fs::write(&file.path, text).unwrap();
        },
        |file, text| {
            let modified = fs::metadata(&file.path).unwrap().modified().unwrap();
            fs::write(&file.path, text).unwrap();
            File::options().write(true).open(&file.path).unwrap().set_modified(modified).unwrap();
        },
    ];
    side_by_side(saves, |save| {
        let file = Watched::new();
        for limit in [2, 3] {
            save(&file, &workers(limit));
            file.assert_comes_to(limit, limit as u64);
        }
    });
}

#[cfg(unix)]
#[test]
fn config_map_is_followed_through_its_swapped_link() {
    use std::os::unix::fs::symlink;

    let publish = |folder: &Path, limit: usize| {
        let version = format!("..version-{limit}");
        fs::create_dir(folder.join(&version)).unwrap();
        fs::write(folder.join(&version).join("policy.toml"), workers(limit)).unwrap();
        symlink(version, folder.join("..data_tmp")).unwrap();
        fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
    };
    let file = Watched::made_by(|path| {
        publish(path.parent().unwrap(), 1);
        symlink("..data/policy.toml", path).unwrap();
    });
    for limit in [2, 3] {
        publish(file.folder.path(), limit);
        fs::remove_dir_all(file.folder.path().join(format!("..version-{}", limit - 1))).unwrap();
        file.assert_comes_to(limit, limit as u64);
    }
}

#[test]
fn bad_file_is_logged_once_and_putting_the_old_one_back_is_no_reload() {
    log::start();
    side_by_side(
        [(Some(""), "is empty"), (Some("version = 2"), "line 1"), (None, "cannot be read")],
        |(text, cause)| {
            let file = Watched::new();
            text.map_or_else(|| fs::remove_file(&file.path), |text| fs::write(&file.path, text)).unwrap();
            wait_until(|| file.policy.last_error().is_some());
            let error = file.policy.last_error().unwrap().to_string();
            assert!(error.contains("policy.toml") && error.contains(cause), "{error}");
            sleep(300 * MILLISECOND);
            assert_eq!((file.limit(), file.policy.generation()), (1, 1));

            fs::write(&file.path, workers(1)).unwrap();
            file.assert_comes_to(1, 1);
            assert_eq!(log::text().matches(&error).count(), 1);
            let path = file.path.display().to_string();
            assert!(
                log::text().lines().any(|line| line.contains("holds the running policy again") && line.contains(&path))
            );
        },
    );
}

#[test]
fn file_that_is_written_line_by_line_is_applied_once_it_is_whole() {
    // A machine so busy that it stalls the writer for a second proves nothing, so it gets another try.
    let file = (0..10).find_map(|_| {
        let file = Watched::new();
        let (mut last_write, mut writer) = (Instant::now(), File::create(&file.path).unwrap());
        for line in SAMPLE.split_inclusive('\n') {
            sleep(150 * MILLISECOND);
            let now = Instant::now();
            writer.write_all(line.as_bytes()).unwrap();
            if std::mem::replace(&mut last_write, now).elapsed() >= SECOND {
                return None;
            }
        }
        Some(file)
    });
    let policy = &file.as_ref().unwrap().policy;
    assert_eq!(policy.last_error(), None);
    wait_until(|| policy.generation() == 2);
    assert_eq!(layer(policy, "buy.concurrency_limit").enforcement(), tower_weir::Enforcement::Shadow);
}

#[test]
fn text_given_by_hand_holds_until_the_file_changes() {
    let file = Watched::new();
    file.policy.reload(&workers(5)).unwrap();
    sleep(1300 * MILLISECOND);
    file.assert_comes_to(5, 2);
    fs::write(&file.path, workers(2)).unwrap();
    file.assert_comes_to(2, 3);
}

#[cfg(target_os = "linux")]
#[test]
fn watcher_lasts_as_long_as_the_last_service() {
    use futures_util::FutureExt;
    use tower::{Layer, ServiceExt};

    let watchers = || {
        let names =
            fs::read_dir("/proc/self/task").unwrap().flat_map(|task| fs::read_to_string(task?.path().join("comm")));
        names.filter(|name| name.trim() == "weir-policy").count()
    };
    let Watched { policy, path, folder: _folder, _turn: turn } = Watched::new();
    let service = policy.stack("api").unwrap().layer(weir_tests::Backend::default());
    drop((policy, turn));
    fs::write(path, workers(0)).unwrap();
    wait_until(|| service.clone().oneshot(weir_tests::get(&[])).now_or_never().unwrap().unwrap().status() == 503);

    let _alone = WATCHERS.write().unwrap();
    wait_until(|| watchers() == 1);
    drop(service);
    wait_until(|| watchers() == 0);
}
