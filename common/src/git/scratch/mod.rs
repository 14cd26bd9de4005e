//! The scratch repository: a bare one in the state folder that borrows the user's objects.
//!
//! This file creates it, and mirrors a shallow or partial clone in it. The submodules read and
//! write what it holds.

mod attributes;
mod case;
mod diff;
mod lineage;
mod messages;
mod objects;
mod shortcut;
mod trees;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use git2::{ErrorCode, Oid, Repository};
use parking_lot::Mutex;
use thread_local::ThreadLocal;

pub(super) use self::attributes::Attributes;
pub use self::objects::{Commit, NewCommit};
pub use self::trees::within_depth;
use super::command::{Git, parse, to_lines};
use super::settings::Settings;
use super::user_repo::UserRepo;
use crate::error::InState;
use crate::files::{Access, Lock};
use crate::memo::Memo;
use crate::model::{CommitId, Entry, Lineage, TreeId};
use crate::{Error, Result, files};

/// We write the config, so that no template, default hash or ref format of the user's gets in.
/// Landing objects are many and short-lived, and not worth compressing.
const CONFIG: &str =
    "[core]\n\trepositoryformatversion = 0\n\tbare = true\n\tlooseCompression = 0\n";

/// This file lists the ids that were fetched with all their history. That an object exists proves
/// nothing, since its fetch may have been interrupted.
pub(super) const FETCHED_LIST: &str = "fetched";

/// Past these limits, starting afresh costs less than carrying on. Nothing else collects objects.
const MAX_PACKS: usize = 200;
const MAX_LOOSE_OBJECTS: usize = 100_000;

/// Whether an existing scratch repository is kept or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScratchMode {
    Reuse,
    /// The repository is thought to be damaged. It is replaced unless another run is using it.
    Rebuild,
}

/// An open scratch repository, where all merges, fetches and new objects go.
pub struct Scratch {
    pub(super) path: PathBuf,
    /// This is `None` unless the user's repository is a partial clone.
    pub(super) promisor: Option<Promisor>,
    special_entries: Memo<TreeId, Vec<(BString, Entry)>>,
    /// This maps a base and a head to where their histories part.
    lineages: Arc<Memo<(CommitId, CommitId), Arc<Lineage>>>,
    /// This is the base that lineages were last asked for.
    latest_base: Arc<Mutex<Option<CommitId>>>,
    /// This maps a base and a head to whether the base may have one of the head's patches.
    repeats: Arc<Mutex<HashMap<(CommitId, CommitId), bool>>>,
    /// This maps the latest base, and a question about its trailers, to the answer.
    named: Mutex<HashMap<(CommitId, Vec<String>), lineage::Named>>,
    borrowed: Vec<PathBuf>,
    handles: ThreadLocal<Repository>,
    _in_use: Option<Lock>,
}

impl Scratch {
    pub fn open(path: &Path, user: &UserRepo, mode: ScratchMode) -> Result<Self> {
        // Hashing each object as it is read would double the cost, and git does not do so either.
        git2::opts::strict_hash_verification(false);

        let users = path.with_extension("users");
        if (mode == ScratchMode::Rebuild || is_bloated(path))
            && let Some(_exclusive) = Lock::try_take(&users, Access::Exclusive)?
        {
            // The list goes first, since it must never outlive the objects that it calls complete.
            files::remove(&path.join(FETCHED_LIST)).in_state(path)?;
            files::remove(path).in_state(path)?;
        }
        let in_use = Lock::take(&users, Access::Shared)?;
        let borrowed = vec![user.common_dir.join("objects")];
        let scratch = Self::create(path, borrowed, Promisor::of(user), Some(in_use));
        if mode == ScratchMode::Reuse { scratch.map_err(Error::scratch) } else { scratch }
    }

    /// Creates a repository at `path` that borrows all of this one, for objects needed only once.
    pub fn throwaway(&self, path: &Path) -> Result<Self> {
        let mut throwaway = Self::create(path, self.object_folders(), self.promisor.clone(), None)?;
        write_shallow(path, &self.shallow())?;
        throwaway.lineages = self.lineages.clone();
        throwaway.latest_base = self.latest_base.clone();
        throwaway.repeats = self.repeats.clone();
        Ok(throwaway)
    }

    fn create(
        path: &Path,
        borrowed: Vec<PathBuf>,
        promisor: Option<Promisor>,
        in_use: Option<Lock>,
    ) -> Result<Self> {
        write_bare(path, &borrowed)?;
        Ok(Self {
            path: path.to_owned(),
            promisor,
            special_entries: Memo::default(),
            lineages: Arc::default(),
            latest_base: Arc::default(),
            repeats: Arc::default(),
            named: Mutex::default(),
            borrowed,
            handles: ThreadLocal::new(),
            _in_use: in_use,
        })
    }

    pub fn objects_dir(&self) -> PathBuf {
        self.path.join("objects")
    }

    /// Lists our object folder and all that it borrows, since git limits chains of alternates.
    pub(super) fn object_folders(&self) -> Vec<PathBuf> {
        [self.objects_dir()].into_iter().chain(self.borrowed.iter().cloned()).collect()
    }

    pub(super) fn git(&self) -> Git {
        let git = Git::isolated(&self.path).needing_every_object();
        let Some(promisor) = &self.promisor else { return git };
        let git = git.set_all(&promisor.transport).set_all(&promisor.promisor_settings);
        if promisor.is_offline { git.env("GIT_ALLOW_PROTOCOL", "none") } else { git }
    }

    /// Returns the shallow boundary: the commits whose parents are missing.
    pub fn shallow(&self) -> BTreeSet<CommitId> {
        read_ids(&self.path.join("shallow"))
    }

    fn handle(&self) -> Result<&Repository> {
        Ok(self.handles.get_or_try(|| Repository::open_bare(&self.path))?)
    }

    /// Tells whether the user has a partial clone, where reading a blob may cost a fetch.
    pub fn is_partial(&self) -> bool {
        self.promisor.is_some()
    }

    /// Stops git from fetching what a partial clone lacks.
    pub fn go_offline(&mut self) {
        if let Some(promisor) = &mut self.promisor {
            promisor.is_offline = true;
        }
    }

    /// Calls `read`, and has git fetch the object if a partial clone lacks it. git2 cannot do so.
    fn read_or_fetch<T>(&self, id: Oid, read: impl Fn() -> Result<T, git2::Error>) -> Result<T> {
        match read() {
            Err(error) if error.code() == ErrorCode::NotFound && self.promisor.is_some() => {
                self.git().args(["cat-file", "-t", &id.to_string()]).output()?;
                Ok(read()?)
            }
            result => Ok(result?),
        }
    }
}

pub(super) fn write_bare(git_dir: &Path, borrowed: &[PathBuf]) -> Result<()> {
    write_git_dir(git_dir, "ref: refs/heads/none\n", CONFIG, borrowed)
}

/// Creates or repairs a git directory that borrows objects. Other runs may be reading it.
pub(super) fn write_git_dir(
    path: &Path,
    head: &str,
    config: &str,
    borrowed: &[PathBuf],
) -> Result<()> {
    for folder in ["objects/info", "objects/pack", "refs/heads"] {
        fs::create_dir_all(path.join(folder)).in_state(path)?;
    }
    let alternates: Vec<u8> =
        borrowed.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\n"].concat()).collect();
    for (name, content) in [
        ("objects/info/alternates", &alternates[..]),
        ("config", config.as_bytes()),
        ("HEAD", head.as_bytes()),
    ] {
        let file = path.join(name);
        if fs::read(&file).ok().as_deref() != Some(content) {
            files::write_atomically(&file, content).in_state(&file)?;
        }
    }
    Ok(())
}

pub(super) fn write_shallow(git_dir: &Path, commits: &BTreeSet<CommitId>) -> Result<()> {
    let file = git_dir.join("shallow");
    if commits.is_empty() {
        return files::remove(&file).in_state(&file);
    }
    files::write_atomically(&file, to_lines(commits).as_bytes()).in_state(&file)
}

/// Reads the ids that a file lists, one to a line. A missing file lists none.
pub(super) fn read_ids<Id: std::str::FromStr, Ids: FromIterator<Id>>(file: &Path) -> Ids {
    fs::read(file).unwrap_or_default().lines().filter_map(|line| parse(line).ok()).collect()
}

fn is_bloated(path: &Path) -> bool {
    let packs = files::children(&path.join("objects/pack"));
    let packs = packs.iter().filter(|file| file.extension().is_none_or(|kind| kind == "pack"));
    // Ids are spread evenly over 256 folders.
    packs.count() > MAX_PACKS
        || files::children(&path.join("objects/00")).len() * 256 > MAX_LOOSE_OBJECTS
}

/// A partial clone's promisor remote, with what git needs to fetch a missing object from it.
#[derive(Clone)]
pub(super) struct Promisor {
    pub remote: String,
    /// These settings mark the remote as a promisor, and do nothing more.
    pub promisor_settings: Settings,
    transport: Settings,
    is_offline: bool,
}

impl Promisor {
    fn of(user: &UserRepo) -> Option<Self> {
        let remote = user.promisor()?;
        // With both set, git has nothing to write into our config. Trees are always wanted,
        // whatever the user's own filter.
        let promisor_settings = [("promisor", "true"), ("partialclonefilter", "blob:none")];
        let promisor_settings =
            promisor_settings.map(|(key, value)| (format!("remote.{remote}.{key}"), value));
        let transport = user.settings.transport().with_absolute_paths(user.root());
        Some(Self {
            remote,
            promisor_settings: Settings::from_iter(promisor_settings),
            transport,
            is_offline: false,
        })
    }
}
