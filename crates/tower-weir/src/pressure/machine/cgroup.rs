//! Finds the cgroups that this process is in.

use std::path::{Component, Path, PathBuf};

use super::files;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

pub(super) struct Group {
    pub(super) version: Version,
    /// Its path in the hierarchy, which is what relates the groups of two v1 controllers.
    pub(super) name: PathBuf,
    pub(super) directory: PathBuf,
}

/// The process's group for `controller`, then each visible ancestor. Empty where there are no cgroups.
pub(super) fn lineage(root: &Path, controller: &str) -> Vec<Group> {
    let read = |name| files::text(&root.join(name)).unwrap_or_default();
    let (memberships, mounts) = (read("proc/self/cgroup"), read("proc/self/mountinfo"));
    // A host may mount both versions. A controller that v1 holds is absent from v2.
    let found = [Version::V1, Version::V2].into_iter().find_map(|version| {
        let own = Path::new(membership(&memberships, version, controller)?);
        let mounts = mounts.lines().filter_map(|line| Mount::parse(line, version, controller));
        // Of several, take the last of those that show the most ancestors: it covers any before it at the same point.
        let mount = mounts.max_by_key(|mount| (own.starts_with(&mount.top), -(mount.top.iter().count() as isize)))?;
        Some(mount.groups(root, own, version))
    });
    found.unwrap_or_default()
}

/// Each line is `id:controllers:path`, and v2's lists no controllers.
fn membership<'a>(memberships: &'a str, version: Version, controller: &str) -> Option<&'a str> {
    let wanted = if version == Version::V1 { controller } else { "" };
    memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        lists(controllers, wanted).then_some(path)
    })
}

fn lists(list: &str, item: &str) -> bool {
    list.split(',').any(|listed| listed == item)
}

struct Mount {
    /// The group that is seen at `point`. In a container it is often the container's own.
    top: PathBuf,
    point: PathBuf,
}

impl Mount {
    /// A line is `id parent device top point options... - type source options`.
    fn parse(line: &str, version: Version, controller: &str) -> Option<Self> {
        let (place, filesystem) = line.split_once(" - ")?;
        let mut filesystem = filesystem.split(' ');
        let is_wanted = match (version, filesystem.next()?) {
            (Version::V1, "cgroup") => lists(filesystem.nth(1)?, controller),
            (Version::V2, "cgroup2") => true,
            _ => false,
        };
        let mut paths = place.split(' ').skip(3).map(|path| path.replace("\\040", " ").replace("\\134", "\\").into());
        is_wanted.then_some(Self { top: paths.next()?, point: paths.next()? })
    }

    fn groups(&self, root: &Path, own: &Path, version: Version) -> Vec<Group> {
        let point = root.join(self.point.strip_prefix("/").unwrap_or(&self.point));
        // For a group outside the mount, its top is the nearest thing to be seen.
        let is_inside = |path: &&Path| !path.components().any(|part| part == Component::ParentDir);
        let below = own.strip_prefix(&self.top).ok().filter(is_inside).unwrap_or(Path::new(""));
        below
            .ancestors()
            .map(|path| Group { version, name: self.top.join(path), directory: point.join(path) })
            .collect()
    }
}
