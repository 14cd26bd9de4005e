//! Saves a slot's warm paths after a pass, and puts them back before the next checkout.
//!
//! A build tool trusts whatever it finds in its output folder, even the half of a file that a
//! failed or interrupted run left there. Rolling back to the last pass undoes all such writes, and
//! unlike deleting the folder it keeps the next build incremental.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use bstr::{BStr, ByteSlice};
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{Mode, UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use walkdir::{DirEntry, WalkDir};

use crate::files;
use crate::model::PathSet;

/// This folder of a slot holds the checkout.
pub(super) const TREE: &str = "tree";
/// This folder of a slot holds git's indexes. They are saved too, because only they can tell the
/// tracked files in a warm folder from those that were built there.
pub(super) const INDEXES: &str = "indexes";
/// This folder of a slot is the home of a check in the sandbox.
pub(super) const HOME: &str = "home";
/// This folder of a slot holds the copies.
pub(super) const COPIES: &str = "passed";
/// This file exists while the copies are complete. Its date is when they last matched the slot, and
/// its lines identify the folders that the slot then had.
const STAMP: &str = "complete";
/// This file exists from a save until the slot is next used.
const UNTOUCHED: &str = "untouched";

/// The copy of one slot.
pub(super) struct Snapshot<'a> {
    pub slot: &'a Path,
    pub scope: Scope<'a>,
}

/// What a snapshot holds, besides git's indexes.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    WarmPaths(&'a PathSet),
    /// The checkout and the home folder.
    Whole,
}

/// A map from each path, relative to the slot or to the copies, to what is there. The keys are
/// strings, which compare many times faster than paths, and still put a folder before its content.
type Listing = BTreeMap<OsString, Metadata>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Save,
    Restore,
}

impl Snapshot<'_> {
    /// Makes the copies match the slot.
    pub fn save(&self) -> io::Result<()> {
        self.mirror(Direction::Save)?;
        fs::write(self.slot.join(COPIES).join(UNTOUCHED), "")
    }

    /// Makes the slot match the copies. It fails if they are missing or incomplete.
    pub fn restore(&self) -> io::Result<()> {
        let untouched = self.slot.join(COPIES).join(UNTOUCHED);
        fs::remove_file(untouched).or_else(|_| self.mirror(Direction::Restore))
    }

    /// Starts a snapshot of an empty slot.
    pub fn begin(&self) -> io::Result<()> {
        fs::create_dir_all(self.slot.join(COPIES))?;
        fs::write(self.slot.join(COPIES).join(STAMP), "")
    }

    fn mirror(&self, direction: Direction) -> io::Result<()> {
        let copies = &*self.slot.join(COPIES);
        let stamp = &copies.join(STAMP);
        let since = modified(&stamp.metadata()?);
        let known = fs::read_to_string(stamp)?;
        let (live, saved) = rayon::join(|| self.list(self.slot), || self.list(copies));
        let live = live?;
        let saved = saved?;
        let ((from, wanted), (to, found)) = match direction {
            Direction::Save => {
                fs::remove_file(stamp).map(|()| ((self.slot, &live), (copies, &saved)))?
            }
            Direction::Restore => ((copies, &saved), (self.slot, &live)),
        };

        // A program can fake a file's size and date, but not the time of its last change. That time
        // stays as it is when a folder above the file is renamed, so the folder must be known too.
        let known: HashSet<&str> = known.lines().collect();
        let unmoved: HashSet<&OsStr> = (live.iter())
            .filter(|(path, entry)| entry.is_dir() && known.contains(&*identity(path, entry)))
            .map(|(path, _)| &**path)
            .collect();
        let is_same = |path: &OsStr, live: &Metadata| {
            let Some(saved) = saved.get(path) else { return false };
            let looks = |file: &Metadata| (file.mode(), file.len(), modified(file));
            (live.is_dir() && saved.is_dir())
                || (TimeSpec::new(live.ctime(), live.ctime_nsec()) < since
                    && looks(live) == looks(saved)
                    && Path::new(path).parent().is_some_and(|it| unmoved.contains(it.as_os_str())))
        };
        let same = live.iter().filter(|(path, entry)| is_same(path, entry));
        copy_files((from, wanted), (to, found), &same.map(|(path, _)| &**path).collect())?;

        let mut folders = String::new();
        for (path, folder) in wanted.iter().rev().filter(|(_, entry)| entry.is_dir()) {
            folders += &(identity(path, &self.slot.join(path).symlink_metadata()?) + "\n");
            // A warm folder can be a target of make. The date of any other must go on showing that
            // a tracked file was added to it or removed.
            if self.holds_all_of(path.as_ref()) {
                copy_date(folder, &to.join(path))?;
            }
            fs::set_permissions(to.join(path), folder.permissions())?;
        }
        files::write_atomically(stamp, folders.as_bytes())
    }

    fn holds_all_of(&self, path: &Path) -> bool {
        match self.scope {
            Scope::WarmPaths(warm) => in_tree(path).is_some_and(|name| warm.contains(name)),
            Scope::Whole => path.starts_with(TREE) || path.starts_with(HOME),
        }
    }

    /// Lists the indexes, what is in the scope, and the folders on the way to it.
    fn list(&self, root: &Path) -> io::Result<Listing> {
        let start = root.join("").as_os_str().len();
        let relative = |entry: &DirEntry| {
            OsStr::from_bytes(&entry.path().as_os_str().as_bytes()[start..]).to_owned()
        };
        let walk = WalkDir::new(root).min_depth(1).into_iter().filter_entry(|entry| {
            // Nothing deeper than `tree/.git` is left out of the whole.
            if matches!(self.scope, Scope::Whole) && entry.depth() > 2 {
                return true;
            }
            let path = relative(entry);
            let path = Path::new(&path);
            let kind = entry.file_type();
            let leads_to_warm = |name: &BStr| match self.scope {
                Scope::WarmPaths(warm) => name.is_empty() || warm.may_match_below(name),
                Scope::Whole => true,
            };
            let is_on_the_way = kind.is_dir() && in_tree(path).is_some_and(leads_to_warm);
            in_tree(path).is_none_or(|name| name != ".git")
                && (path.starts_with(INDEXES) || is_on_the_way || self.holds_all_of(path))
        });
        walk.map(|entry| Ok(entry.and_then(|it| Ok((relative(&it), it.metadata()?)))?)).collect()
    }
}

/// Makes the second folder hold the files that the first does, with their dates and hard links.
fn copy_files(
    (from, wanted): (&Path, &Listing),
    (to, found): (&Path, &Listing),
    same: &HashSet<&OsStr>,
) -> io::Result<()> {
    for (path, folder) in found.iter().filter(|(_, it)| it.is_dir()) {
        // Some tools leave read-only folders.
        if folder.mode() & 0o700 != 0o700 {
            fs::set_permissions(to.join(path), Permissions::from_mode(0o700))?;
        }
        files::remove_attributes(&to.join(path))?;
    }
    for path in found.keys().rev().filter(|path| !same.contains(path.as_os_str())) {
        files::remove(&to.join(path))?;
    }
    let mut first_names = HashMap::new();
    for (path, entry) in wanted {
        let first_name = *first_names.entry((entry.dev(), entry.ino())).or_insert(path);
        if same.contains(path.as_os_str()) {
            continue;
        }
        let source = from.join(path);
        let copy = to.join(path);
        match entry.file_type() {
            kind if kind.is_dir() => {
                files::remove(&copy).and_then(|()| fs::create_dir(&copy))?;
                continue;
            }
            kind if kind.is_symlink() => symlink(fs::read_link(source)?, &copy)?,
            kind if kind.is_fifo() => nix::unistd::mkfifo(&copy, Mode::S_IRUSR | Mode::S_IWUSR)?,
            kind if !kind.is_file() => continue,
            _ if first_name != path => fs::hard_link(to.join(first_name), &copy)?,
            _ => _ = fs::copy(source, &copy)?,
        }
        copy_date(entry, &copy)?;
    }
    Ok(())
}

/// Turns a path in the slot into a path in the checkout, if it lies there.
fn in_tree(path: &Path) -> Option<&BStr> {
    Some(path.strip_prefix(TREE).ok()?.as_os_str().as_encoded_bytes().as_bstr())
}

fn identity(path: &OsStr, folder: &Metadata) -> String {
    format!("{} {path:?}", folder.ino())
}

fn modified(file: &Metadata) -> TimeSpec {
    TimeSpec::new(file.mtime(), file.mtime_nsec())
}

fn copy_date(original: &Metadata, copy: &Path) -> io::Result<()> {
    let date = modified(original);
    let flags = UtimensatFlags::NoFollowSymlink;
    Ok(utimensat(AT_FDCWD, copy, &date, &date, flags)?)
}
