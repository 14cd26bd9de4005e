//! Provides the few file operations that the standard library leaves to its callers.

use std::ffi::OsString;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use walkdir::WalkDir;

use crate::Result;
use crate::error::InState;
use crate::process::{Cancel, signals};

/// Readers see the old content or the new, never a part.
pub fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}

/// Removes whatever is at `path`, even read-only folders, and however deeply a check has nested them.
/// `fs::remove_dir_all` would run out of descriptors or of stack.
pub fn remove(path: &Path) -> io::Result<()> {
    /// A folder further down than this many bytes is moved up, so that no path gets too long.
    const MAX_BYTES: usize = 256;
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Ok(metadata) if metadata.is_dir() => {}
        _ => return fs::remove_file(path),
    }
    let mut folders = vec![path.to_owned()];
    let mut emptied = Vec::new();
    while let Some(mut folder) = folders.pop() {
        _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        if folder.as_os_str().len() > path.as_os_str().len() + MAX_BYTES {
            let higher = tempfile::tempdir_in(path)?.keep();
            fs::rename(&folder, &higher)?;
            folder = higher;
        }
        for child in fs::read_dir(&folder)? {
            let child = child?;
            if child.file_type()?.is_dir() {
                folders.push(child.path());
            } else {
                fs::remove_file(child.path())?;
            }
        }
        emptied.push(folder);
    }
    for folder in emptied.iter().rev() {
        fs::remove_dir(folder)?;
    }
    Ok(())
}

/// Removes a folder's access control lists and other extended attributes. A default list would decide
/// the mode of each file that is later written there.
pub fn remove_attributes(folder: &Path) -> io::Result<()> {
    let is_users = |name: &OsString| {
        ["user.", "system.posix_acl_"].iter().any(|it| name.as_bytes().starts_with(it.as_bytes()))
    };
    for name in xattr::list(folder).into_iter().flatten().filter(is_users) {
        xattr::remove(folder, name)?;
    }
    Ok(())
}

/// Lists the paths in a folder, sorted. A folder that cannot be read has none.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Counts the bytes at and below `path`. What cannot be read counts for nothing.
pub fn size(path: &Path) -> u64 {
    let entries = WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|file| file.metadata().ok()).map(|found| found.len()).sum()
}

/// Tells whether `file` exists, and was written less than `age` ago.
pub fn is_younger_than(file: &Path, age: Duration) -> bool {
    let written = file.metadata().and_then(|found| found.modified());
    written.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed < age))
}

pub const CURRENT_FOLDER_REMOVED: &str = "the current folder has been removed";

/// A new folder of the same name does not bring it back.
pub fn is_current_folder_removed() -> bool {
    std::env::current_dir().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Returns where `path` really is, or would be once created.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    if path.is_relative() && is_current_folder_removed() {
        return Err(io::Error::new(io::ErrorKind::NotFound, CURRENT_FOLDER_REMOVED));
    }
    let mut real = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            real.pop();
        } else {
            real.push(component);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    Ok(real)
}

/// Tells whether so little space is free that the disk may have caused a failure.
pub fn is_nearly_full(folder: &Path) -> bool {
    const NEARLY_FULL_BYTES: u64 = 1 << 20;
    nix::sys::statvfs::statvfs(folder).is_ok_and(|disk| {
        u128::from(disk.blocks_available()) * u128::from(disk.fragment_size())
            < NEARLY_FULL_BYTES.into()
    })
}

/// An advisory lock. The kernel releases it however its holder dies, so none is ever stale.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

/// Whether others may hold a lock at the same time.
#[derive(Clone, Copy)]
pub enum Access {
    Shared,
    Exclusive,
}

impl Lock {
    pub fn try_take(path: &Path, access: Access) -> Result<Option<Self>> {
        let file =
            File::options().read(true).append(true).create(true).open(path).in_state(path)?;
        let attempt = match access {
            Access::Shared => file.try_lock_shared(),
            Access::Exclusive => file.try_lock(),
        };
        match attempt {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).in_state(path),
        }
    }

    /// Tells whether somebody holds the exclusive lock on `path`. It creates nothing.
    pub fn is_held(path: &Path) -> bool {
        File::open(path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Locks a folder without writing in it. Returns `None` where that is impossible, as on NFS.
    pub fn on_folder(folder: &Path) -> Result<Option<Self>> {
        let Ok(file) = File::open(folder) else { return Ok(None) };
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => signals::sleep(signals::TICK)?,
                Err(TryLockError::Error(_)) => return Ok(None),
                Ok(()) => return Ok(Some(Self { _file: file })),
            }
        }
    }

    pub fn take(path: &Path, access: Access) -> Result<Self> {
        Self::take_cancellable(path, access, &Cancel::default())
    }

    /// Waits for the lock by polling, because a blocked `flock` could not be cancelled.
    pub fn take_cancellable(path: &Path, access: Access, cancel: &Cancel) -> Result<Self> {
        loop {
            match Self::try_take(path, access)? {
                Some(lock) => return Ok(lock),
                None => cancel.sleep(signals::TICK)?,
            }
        }
    }
}
