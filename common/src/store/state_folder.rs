//! Locates a repository's state folder, and says what lies where in it.

use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::places;
use crate::error::InState;
use crate::files::{self, Access, Lock};
use crate::model::key;
use crate::{Error, Result};

const VARIABLE: &str = "LANDGATE_STATE_DIR";
const SLOTS: &str = "slots";
const REGISTRY_LOCK: &str = "registering";
/// This file's date is that of the last pruning. Most runs read only it and one listing.
pub(super) const PRUNE_STAMP: &str = "pruned";

/// One repository's state folder, which need not exist yet.
#[derive(Clone, Debug)]
pub struct State {
    pub root: PathBuf,
    /// The slots lie in this folder. It is inside `root` only if the user has chosen that.
    pub slots: PathBuf,
}

/// A subfolder of the state folder.
#[derive(Clone, Copy)]
pub(super) enum Folder {
    /// It holds the workspace of each run, named by the run's token.
    Runs,
    /// It holds the attempt and the logs of each run, named by the run's token.
    Logs,
    /// It holds the slots, unless they are in their default place.
    Slots,
    Verdicts,
    LastResults,
    Resolutions,
    Forecast,
    Flakiness,
    /// It holds the logs that holds refer to.
    Held,
    Journal,
    /// It holds the pauses of local bases.
    Pauses,
    /// It holds a file for each suite that runs or waits.
    Turns,
}

impl State {
    /// Says where the state of the repository at `common_dir` lives, and creates nothing.
    pub fn locate(common_dir: &Path) -> Result<Self> {
        let named =
            if common_dir.ends_with(".git") { common_dir.parent() } else { Some(common_dir) };
        let name =
            safe_name(&named.and_then(Path::file_stem).unwrap_or_default().to_string_lossy());
        let digest = key().with(common_dir.as_os_str().as_bytes()).finish();
        Ok(Self::in_home(Self::home()?.join(format!("{name}-{digest:.12}"))))
    }

    /// A state that keeps everything under `root`.
    pub fn at(root: PathBuf) -> Self {
        Self { slots: root.join(SLOTS), root }
    }

    fn in_home(root: PathBuf) -> Self {
        if chosen_home().is_some() {
            return Self::at(root);
        }
        // One user can have several homes, each with a state of its own.
        let name = safe_name(&root.file_name().unwrap_or_default().to_string_lossy());
        let name = name.split('-').next().unwrap_or_default();
        let digest = key().with(root.as_os_str().as_bytes()).finish();
        Self { slots: places::default_checkouts().join(format!("{name}-{digest:.12}")), root }
    }

    /// Returns the folder around the slots, if that lies among other users' files.
    pub(super) fn exposed_folder(&self) -> Option<&Path> {
        if self.slots.starts_with(&self.root) { None } else { self.slots.parent() }
    }

    /// Returns the folder that holds the state of every repository.
    pub fn home() -> Result<PathBuf> {
        let folder = chosen_home().or_else(|| Some(dirs::cache_dir()?.join("landgate")));
        let folder = folder.ok_or_else(|| {
            Error::state("there is no home folder to keep state in", format!("set {VARIABLE}"))
        })?;
        files::real_path(&folder).in_state(&folder)
    }

    /// Lists the state of every repository. The user may keep other things in the same folder.
    pub fn all() -> Result<Vec<Self>> {
        let states = files::children(&Self::home()?).into_iter().map(Self::in_home);
        Ok(states.filter(Self::exists).collect())
    }

    pub(super) fn exists(&self) -> bool {
        self.root.join(REGISTRY_LOCK).is_file()
    }

    pub(super) fn path(&self, folder: Folder) -> PathBuf {
        self.root.join(match folder {
            Folder::Runs => "runs",
            Folder::Logs => "logs",
            Folder::Slots => SLOTS,
            Folder::Verdicts => "verdicts",
            Folder::LastResults => "last-results",
            Folder::Resolutions => "resolutions",
            Folder::Forecast => "forecast",
            Folder::Flakiness => "flakiness",
            Folder::Held => "held",
            Folder::Journal => "journal",
            Folder::Pauses => "pauses",
            Folder::Turns => "turns",
        })
    }

    /// Lists a subfolder in order, so entries that are named by a run's token come oldest first.
    pub(super) fn list(&self, folder: Folder) -> Vec<PathBuf> {
        files::children(&self.path(folder))
    }

    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch.git")
    }

    pub(super) fn lock_registry(&self) -> Result<Lock> {
        Lock::take(&self.root.join(REGISTRY_LOCK), Access::Exclusive)
    }
}

fn chosen_home() -> Option<PathBuf> {
    std::env::var_os(VARIABLE).filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// Creates `folder` if need be. Logs and checkouts are the user's alone.
pub(super) fn create_private_dir(folder: PathBuf) -> Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).in_state(&folder)?;
    Ok(folder)
}

/// Makes a part of a file's name that no shell or build tool will stumble over.
pub(super) fn safe_name(name: &str) -> String {
    name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(20).collect()
}
