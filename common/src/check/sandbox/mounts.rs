//! Lays out the files of a sandbox. It starts empty, and all that it is given keeps the host's path.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use crate::files;

/// Linux gives up after this many symbolic links in one path.
const MAX_LINKS: usize = 40;

/// What a check finds at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Mount {
    Read,
    Write,
    /// This folder of the host, which only this check can write to.
    Private(PathBuf),
    /// A copy of the host's symbolic link, with this target.
    Link(PathBuf),
    /// Something empty, in place of what a readable folder has there.
    Hidden,
}

/// The mounts of a sandbox, each under a path that has no symbolic link before its last part. So a
/// file has one name, and hiding that name hides the file.
#[derive(Clone)]
pub(super) struct Mounts(BTreeMap<PathBuf, Mount>);

impl Mounts {
    pub fn new(home: &Path, writable: &[PathBuf]) -> Self {
        let mut mounts = Self(BTreeMap::new());
        mounts.resolve(home);
        // An outer folder goes first, since a check may have left a link in place of an inner one.
        for path in BTreeSet::from_iter(writable) {
            mounts.add(path, Mount::Write);
        }
        mounts
    }

    /// Shows `path` if it exists.
    pub fn allow_reading(&mut self, path: &Path) {
        if path.is_absolute() && path.exists() {
            self.add(path, Mount::Read);
        }
    }

    pub fn add(&mut self, path: &Path, mount: Mount) {
        if let Some(real) = self.resolve(path) {
            self.0.insert(real, mount);
        }
    }

    /// Takes a path without links.
    pub fn hide(&mut self, path: PathBuf) {
        self.0.entry(path).or_insert(Mount::Hidden);
    }

    /// Tells whether checks can write at `path`, or at a link on the way to it.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.clone().resolve(path).is_none()
    }

    /// Follows the links in `path`, and copies each. It stops at a path that checks can write to: that
    /// is shown already, and a link there could lead to anything on the host.
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let mut path = path.to_owned();
        'again: for _ in 0..MAX_LINKS {
            let mut real = PathBuf::new();
            let mut rest = path.components();
            while let Some(part) = rest.next() {
                match part {
                    Component::ParentDir => _ = real.pop(),
                    part => real.push(part),
                }
                if self.0.get(&real) == Some(&Mount::Write) {
                    return None;
                } else if let Ok(target) = fs::read_link(&real) {
                    path = real.parent()?.join(&target).join(rest);
                    self.0.insert(real, Mount::Link(target));
                    continue 'again;
                }
            }
            return Some(real).filter(|real| real.parent().is_some());
        }
        None
    }

    /// Returns bubblewrap's options for the mounts that make a difference, outermost first, and
    /// clears the way for them.
    pub fn prepare(&self) -> io::Result<Vec<OsString>> {
        let mut made: BTreeMap<&Path, &Mount> = BTreeMap::new();
        let mut options: Vec<&OsStr> = Vec::new();
        for (path, mount) in &self.0 {
            let around = path.ancestors().find_map(|folder| made.get_key_value(folder));
            let is_shown = matches!(around, Some((_, Mount::Read | Mount::Write)));
            let (option, source): (&str, Option<&Path>) = match mount {
                Mount::Read | Mount::Link(_) if is_shown => continue,
                Mount::Hidden if !is_shown => continue,
                // A watcher outlives many a file.
                Mount::Read | Mount::Hidden if !path.exists() => continue,
                Mount::Read => ("--ro-bind", Some(path)),
                Mount::Write => ("--bind", Some(path)),
                Mount::Private(source) => ("--bind", Some(source)),
                Mount::Link(target) => ("--symlink", Some(target)),
                Mount::Hidden if path.is_dir() => ("--tmpfs", None),
                // A plain bind would make the device unusable, and git stops at such a config file.
                Mount::Hidden => ("--dev-bind", Some(Path::new("/dev/null"))),
            };
            if let Some((folder, Mount::Private(source))) = around {
                clear_mount_point(source, path.strip_prefix(folder).unwrap_or(path))?;
            }
            options.push(option.as_ref());
            options.extend(source.into_iter().chain([&**path]).map(Path::as_os_str));
            made.insert(path, mount);
        }
        Ok(options.into_iter().map(Into::into).collect())
    }
}

/// Removes what an earlier command of the check left at `inner`, or in place of a folder on the way
/// there. bubblewrap would follow a link, and create the mount point on the host.
fn clear_mount_point(folder: &Path, inner: &Path) -> io::Result<()> {
    let mut path = folder.to_owned();
    for part in inner {
        path.push(part);
        if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            break;
        }
    }
    files::remove(&path)
}
