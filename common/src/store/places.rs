//! Chooses where checkouts and temporary folders lie, so that their places decide no verdict.
//!
//! A home folder is a bad place for a checkout. Web servers and linters pass over every file below a name
//! that starts with a dot, such as `.cache`, and build tools take settings and packages from the folders
//! above a project. A socket's path may have about a hundred bytes, so `TMPDIR` must be short.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use crate::{Error, Result, files};

/// Unlike `/tmp`, this is on a disk, and outlasts a reboot.
const CHECKOUTS_IN: &str = "/var/tmp";
const TEMPORARY_IN: &str = "/tmp";
const PREFIX: &str = "landgate-";

/// Tools look for these in every folder above a project, and anybody can put them in a shared one.
const INHERITED: &[&str] = &[
    ".cargo",
    ".mvn",
    ".npmrc",
    ".python-version",
    ".tool-versions",
    "Cargo.toml",
    "conftest.py",
    "go.work",
    "node_modules",
    "package.json",
    "pyproject.toml",
    "pytest.ini",
    "rust-toolchain",
    "rust-toolchain.toml",
    "setup.cfg",
    "tox.ini",
    "uv.toml",
];

/// Returns the folder that holds this user's checkouts by default. It need not exist.
pub(super) fn default_checkouts() -> PathBuf {
    let shared = Path::new(CHECKOUTS_IN);
    // On macOS it is behind a link, and tools report the real path.
    shared
        .canonicalize()
        .unwrap_or_else(|_| shared.to_owned())
        .join(format!("{PREFIX}{}", geteuid()))
}

/// Tells whether `folder` is one that no other user can have made, or can enter.
pub(super) fn is_private(folder: &Path) -> bool {
    let found = folder.symlink_metadata();
    found.is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw() && it.mode() & 0o077 == 0)
}

/// Creates `folder`, which lies in one that all users share, and fails unless it is fit for checkouts.
pub(super) fn claim(folder: &Path) -> Result<()> {
    let unfit = |cause: String| {
        Err(Error::state(
            format!("cannot keep checkouts in {}: {cause}", folder.display()),
            "mend that, or set LANDGATE_STATE_DIR to a folder of your own, which then holds them",
        ))
    };
    if let Err(cause) = DirBuilder::new().mode(0o700).create(folder)
        && folder.symlink_metadata().is_err()
    {
        return unfit(cause.to_string());
    }
    if !is_private(folder) {
        return unfit("it is not a folder that only you can enter".to_owned());
    } else if forbids_programs(folder) {
        return unfit("its disk is mounted with `noexec`".to_owned());
    }
    match INHERITED.iter().map(|name| folder.with_file_name(name)).find(|path| path.exists()) {
        Some(path) => unfit(format!("build tools would use {}", path.display())),
        None => Ok(()),
    }
}

#[cfg(target_os = "linux")]
fn forbids_programs(folder: &Path) -> bool {
    use nix::sys::statvfs::{FsFlags, statvfs};
    statvfs(folder).is_ok_and(|disk| disk.flags().contains(FsFlags::ST_NOEXEC))
}

#[cfg(not(target_os = "linux"))]
fn forbids_programs(_: &Path) -> bool {
    false
}

/// Makes an empty private folder with a short path. `link` leads to it, so that it is found after a kill.
pub(super) fn new_temporary_folder(link: &Path) -> Result<PathBuf> {
    let create = || -> io::Result<PathBuf> {
        remove_temporary_folder(link)?;
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(private)
            .tempdir_in(TEMPORARY_IN)?;
        symlink(folder.path(), link)?;
        Ok(folder.keep())
    };
    create().map_err(|cause| {
        Error::state(
            format!("cannot make a check's TMPDIR in {TEMPORARY_IN}: {cause}"),
            format!("free some space there and in the state folder, and see that you may write to {TEMPORARY_IN}"),
        )
    })
}

pub(super) fn remove_temporary_folder(link: &Path) -> io::Result<()> {
    // A check outside the sandbox can point the link anywhere.
    if let Ok(folder) = fs::read_link(link)
        && folder.parent() == Some(Path::new(TEMPORARY_IN))
        && folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
    {
        files::remove(&folder)?;
    }
    files::remove(link)
}
