//! Knows where the system and the toolchains keep their programs, their credentials and their caches.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use walkdir::{DirEntry, WalkDir};

use super::mounts::Mounts;
use crate::check::Environment;
use crate::files;

const SYSTEM: &[&str] = &[
    "/bin",
    "/etc",
    // This is often a link into `/run`.
    "/etc/resolv.conf",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/sbin",
    "/sys/devices/system",
    "/usr",
    "/var/lib/ca-certificates",
];

/// Anybody may read these, but each can hold a token.
const SYSTEM_SETTINGS: &[&str] =
    &["/etc/environment", "/etc/gitconfig", "/usr/local/etc/gitconfig"];

/// Version managers install toolchains in these folders of the home, unless a variable names another.
const IN_HOME: &[&str] = &[
    ".asdf",
    ".local/share/mise",
    ".local/share/uv/python",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman/candidates",
    ".volta",
];

/// A folder with one of these is an installation, and the programs in its `bin` need the rest of it.
/// They mark a virtual environment, conda, Go, Node, Rust, a JDK, Maven and Homebrew.
const INSTALLATION_MARKS: &[&str] = &[
    VIRTUAL_ENVIRONMENT,
    "conda-meta",
    "pkg/tool",
    "include/node",
    "lib/rustlib",
    "lib/jrt-fs.jar",
    "bin/m2.conf",
    "Cellar",
];
const VIRTUAL_ENVIRONMENT: &str = "pyvenv.cfg";

/// An installation can hold a registry's password in these files.
const CREDENTIALS: &[&str] = &[".condarc", ".npmrc", "etc/npmrc", "pip.conf"];

/// Build tools keep what they download in these folders of the home.
const CACHES: &[&str] = &[
    ".bun/install/cache",
    ".cache",
    ".cargo/git",
    ".cargo/registry",
    ".gradle/caches",
    ".gradle/wrapper",
    ".local/share/pnpm/store",
    ".m2/repository",
    ".m2/wrapper",
    ".npm/_cacache",
    ".nuget/packages",
    ".yarn/berry/cache",
    "go/pkg/mod",
];

/// The paths that a check needs in order to run programs, and those among them that it must not see.
pub(super) struct Toolchains {
    pub readable: BTreeSet<PathBuf>,
    pub hidden: BTreeSet<PathBuf>,
}

/// Of the `private` paths, only toolchains in the home and a virtual environment are taken. Nothing is
/// taken from a folder that `mounts` lets checks write to.
pub(super) fn find(
    environment: &Environment,
    home: &Path,
    private: &[PathBuf],
    mounts: &Mounts,
) -> Toolchains {
    let real_home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
    let is_private = |folder: &Path| {
        !folder.with_file_name(VIRTUAL_ENVIRONMENT).exists()
            && private.iter().any(|it| *it != real_home && folder.starts_with(it))
    };
    let mut readable: BTreeSet<_> = SYSTEM.iter().map(PathBuf::from).collect();
    let mut on_path = BTreeSet::new();
    for folder in environment.path().filter(|folder| !mounts.is_writable(folder)) {
        let Ok(real) = folder.canonicalize() else { continue };
        if !is_private(&real) && !private.iter().any(|it| it.starts_with(&real)) {
            readable.insert(folder);
            on_path.insert(real);
        }
    }
    let mut bins = on_path.clone();
    for (link, program) in on_path.iter().flat_map(|folder| linked_programs(folder)) {
        let Some(bin) = program.parent().filter(|bin| !is_private(bin)) else { continue };
        if !mounts.is_writable(&link) {
            bins.insert(bin.to_owned());
            readable.insert(link);
        }
    }

    let in_home = IN_HOME.iter().map(|folder| home.join(folder));
    let mut installations: BTreeSet<_> = in_home.chain(environment.installations()).collect();
    installations.extend(bins.iter().filter_map(|bin| installation_of(bin, &real_home)));
    let roots = installations.iter().flat_map(|it| versions_in(it).chain([it.clone()]));
    let beside = roots.flat_map(|root| CREDENTIALS.iter().map(move |name| root.join(name)));
    let mut hidden: BTreeSet<_> = beside.chain(environment.cache_folders.clone()).collect();
    hidden.extend(SYSTEM_SETTINGS.iter().map(PathBuf::from).chain(restricted_in("/etc")));
    hidden.retain(|path| access(path, AccessFlags::R_OK).is_ok());
    readable.extend(installations.into_iter().chain(environment.certificates()));
    Toolchains { readable, hidden }
}

/// Lists the folders in which a version manager may have installed something.
fn versions_in(manager: &Path) -> impl Iterator<Item = PathBuf> {
    let stores = ["installs", "tools/image", "versions"].map(|name| manager.join(name));
    stores
        .into_iter()
        .flat_map(|it| WalkDir::new(it).max_depth(2))
        .flatten()
        .map(DirEntry::into_path)
}

/// Lists each symbolic link in `folder` with the file that it leads to, unless both are the system's.
fn linked_programs(folder: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.filter_map(|link| Some((link.path(), link.path().canonicalize().ok()?))).filter(
        |(link, program)| {
            !(link.starts_with("/usr") && program.starts_with("/usr")) && program.is_file()
        },
    )
}

/// Finds what the programs in `bin` need besides.
fn installation_of(bin: &Path, home: &Path) -> Option<PathBuf> {
    let root = bin.parent().filter(|root| bin.ends_with("bin") && *root != home)?;
    // `~/.local` holds keyrings too.
    if root == home.join(".local") {
        return Some(root.join("lib"));
    }
    let has_python =
        || files::children(&root.join("lib")).iter().any(|it| it.join("os.py").exists());
    (INSTALLATION_MARKS.iter().any(|mark| root.join(mark).exists()) || has_python())
        .then(|| root.to_owned())
}

/// Lists what not everybody may read in `folder`. A check of root's would own all of it.
fn restricted_in(folder: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut walk = WalkDir::new(folder).into_iter();
    while let Some(entry) = walk.next() {
        let Some(entry) = entry.ok().filter(|it| !it.path_is_symlink()) else { continue };
        if entry.metadata().is_ok_and(|it| it.mode() & 0o004 == 0) {
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
            found.push(entry.into_path());
        }
    }
    found
}

/// Tells whether a check has downloaded anything into its private `home`.
pub fn has_caches(home: &Path) -> bool {
    let is_cached = |path: &Path| CACHES.iter().any(|cache| path.starts_with(home.join(cache)));
    let mut files = WalkDir::new(home).into_iter().flatten().filter(|it| it.file_type().is_file());
    // bubblewrap leaves an empty file where it has mounted one.
    files.any(|file| is_cached(file.path()) && file.metadata().is_ok_and(|it| it.len() > 0))
}

/// Removes all else from a check's private `home`, such as a file with a secret.
pub fn keep_only_caches(home: &Path) -> io::Result<()> {
    let caches = Vec::from_iter(CACHES.iter().map(|cache| home.join(cache)));
    let mut folders = vec![home.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            if !entry.file_type()?.is_dir() || !caches.iter().any(|it| it.starts_with(&path)) {
                files::remove(&path)?;
            } else if !caches.contains(&path) {
                folders.push(path);
            }
        }
    }
    Ok(())
}
