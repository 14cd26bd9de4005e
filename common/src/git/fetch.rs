//! Fetches commits into the scratch repository. No other module runs `git fetch`.
//!
//! One `git fetch` stores all that is wanted under `refs/landgate/<run token>/`. Each ref is
//! checked against its id, and all are deleted before the function returns.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use bstr::ByteSlice;
use git2::Repository;
use parking_lot::Mutex;

use super::command::{Git, cannot_fetch, parse, to_lines};
use super::remote::Remote;
use super::scratch::{FETCHED_LIST, Scratch, read_ids, write_shallow};
use super::user_repo::UserRepo;
use crate::error::InState;
use crate::events::Stage;
use crate::files::{Access, Lock};
use crate::model::{CommitId, ObjectId};
use crate::{Error, Observer, Result, TreeError, files};

const TEMPORARY_REFS: &str = "refs/landgate";

/// This many of the latest fetched ids are advertised to the remote as what we have.
const MAX_ADVERTISED: usize = 16;

/// What one run needs in order to fetch into the scratch repository.
#[derive(Clone, Copy)]
pub struct Fetcher<'a> {
    pub scratch: &'a Scratch,
    /// The run's token names the folder of its temporary refs.
    pub token: &'a str,
    pub observer: &'a dyn Observer,
}

impl Fetcher<'_> {
    /// Makes `wanted` and all their history readable in the scratch repository.
    pub fn fetch(&self, remote: &Remote, wanted: &[ObjectId]) -> Result<()> {
        let missing = self.missing(wanted)?;
        if missing.is_empty() { Ok(()) } else { self.fetch_and_verify(remote, &missing, &[]) }
    }

    /// Fetches `wanted` and all that a shallow clone lacks, since any boundary could hide a merge
    /// base.
    pub fn fetch_and_deepen(&self, remote: &Remote, wanted: &[ObjectId]) -> Result<()> {
        let _deepening = self.lock_shallow()?;
        let boundary = self.scratch.shallow();
        if boundary.is_empty() || wanted.is_empty() {
            return self.fetch(remote, wanted);
        }
        self.observer.stage(Stage::Deepening, 0);
        self.fetch_and_verify(remote, wanted, &["--unshallow"])?;
        self.record(boundary.difference(&self.scratch.shallow()).map(|&commit| commit.into()))
    }

    /// Copies the user's shallow boundary to the scratch repository. Returns whether there is one.
    pub fn copy_shallow_boundary(&self, user: &UserRepo) -> Result<bool> {
        let mut boundary: BTreeSet<CommitId> = read_ids(&user.shallow_file());
        if boundary.is_empty() && self.scratch.shallow().is_empty() {
            return Ok(false);
        }
        let _adopting = self.lock_shallow()?;
        let complete: HashSet<ObjectId> = self.fetched_ids();
        boundary.retain(|&commit| !complete.contains(&commit.into()));
        write_shallow(&self.scratch.path, &boundary)?;
        Ok(!boundary.is_empty())
    }

    /// Deletes the temporary refs of runs that were killed.
    pub fn sweep(&self, is_live: impl Fn(&Path) -> bool) -> Result<()> {
        for refs_folder in files::children(&self.scratch.path.join(TEMPORARY_REFS)) {
            if !is_live(&refs_folder) {
                files::remove(&refs_folder).in_state(&refs_folder)?;
            }
        }
        Ok(())
    }

    /// Expands `prefix` to the one id that an earlier fetch brought and that starts with it.
    pub fn expand_fetched_id(&self, prefix: &str) -> Option<ObjectId> {
        let complete: HashSet<ObjectId> = self.fetched_ids();
        let mut found = complete.into_iter().filter(|id| id.to_string().starts_with(prefix));
        let first = found.next();
        if prefix.len() >= 4 && found.next().is_none() { first } else { None }
    }

    /// Returns those of `wanted` that no fetch has brought yet.
    pub(super) fn missing(&self, wanted: &[ObjectId]) -> Result<Vec<ObjectId>> {
        let complete: HashSet<ObjectId> = self.fetched_ids();
        let mut seen = HashSet::new();
        let mut missing = Vec::new();
        for &id in wanted {
            if seen.insert(id) && !(complete.contains(&id) && self.scratch.has(id)?) {
                missing.push(id);
            }
        }
        Ok(missing)
    }

    fn fetch_and_verify(&self, remote: &Remote, wanted: &[ObjectId], flags: &[&str]) -> Result<()> {
        // Parallel checks may each fetch a submodule, and a run has one folder of temporary refs.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _lock = ONE_AT_A_TIME.lock();

        let namespace = format!("{TEMPORARY_REFS}/{}", self.token);
        // Refs here are never packed, so this drops them all, and any lock that git left half-way.
        // Should it fail, the next run's sweep tries again.
        let folder = self.scratch.path.join(&namespace);
        let refs_folder = scopeguard::guard(folder, |folder| _ = files::remove(&folder));
        self.advertise_recent_fetches(&refs_folder)?;

        let refspecs = || wanted.iter().map(|id| format!("+{id}:{namespace}/{id}"));
        let git = || fetch_command(remote.git(self.scratch), flags, &remote.name);
        remote.run_with_retries(self.observer, || git().input_lines(refspecs()))?;

        let repository = Repository::open_bare(&self.scratch.path)?;
        for id in wanted {
            // git passes over a ref, with only a warning, where the remote is shallow itself.
            if repository.refname_to_id(&format!("{namespace}/{id}")).ok() != Some(id.0) {
                return Err(Error::remote(
                    format!("the remote did not send {id} with its history"),
                    "use a remote that is not a shallow clone",
                ));
            }
        }
        self.record(wanted.iter().rev().copied())
    }

    /// Writes refs for recent fetches. git advertises only what refs reach, so without them it
    /// would be sent the same history again.
    fn advertise_recent_fetches(&self, refs_folder: &Path) -> Result<()> {
        fs::create_dir_all(refs_folder).in_state(refs_folder)?;
        let complete: Vec<ObjectId> = self.fetched_ids();
        for &id in complete.iter().rev().take(MAX_ADVERTISED) {
            if self.scratch.has(id)? {
                // Another run's git may be reading refs, and skips those that are locked.
                let temporary = refs_folder.join("have.lock");
                let name = refs_folder.join(format!("have-{id}"));
                fs::write(&temporary, format!("{id}\n"))
                    .and_then(|()| fs::rename(&temporary, name))
                    .in_state(refs_folder)?;
            }
        }
        Ok(())
    }

    /// Returns the ids oldest first.
    fn fetched_ids<Ids: FromIterator<ObjectId>>(&self) -> Ids {
        read_ids(&self.scratch.path.join(FETCHED_LIST))
    }

    fn record(&self, ids: impl Iterator<Item = ObjectId>) -> Result<()> {
        let path = self.scratch.path.join(FETCHED_LIST);
        let mut file = File::options().append(true).create(true).open(&path).in_state(&path)?;
        file.write_all(to_lines(ids).as_bytes()).in_state(&path)
    }

    fn lock_shallow(&self) -> Result<Lock> {
        let lock = Lock::take(&self.scratch.path.join("deepening"), Access::Exclusive)?;
        let left_by_a_killed_git = self.scratch.path.join("shallow.lock");
        files::remove(&left_by_a_killed_git).in_state(&left_by_a_killed_git)?;
        Ok(lock)
    }
}

impl Scratch {
    /// Fetches the files that a diff since `base` needs, since a checkout has no remote to ask.
    pub fn require_files_since(&self, base: CommitId, tip: CommitId) -> Result<(), TreeError> {
        if !self.is_partial() {
            return Ok(());
        }
        let range = ["rev-list", "--boundary", &format!("{base}..{tip}")];
        let listing = self.git().args(range).output()?;
        listing.lines().try_for_each(|line| {
            self.require_files(parse(line.strip_prefix(b"-").unwrap_or(line))?)
        })
    }

    /// Files that cannot be fetched leave this tree unmeasured, and no other.
    pub(super) fn require_files(&self, commit: CommitId) -> Result<(), TreeError> {
        self.backfill(commit).map_err(|error| {
            TreeError::of_transfer(error, |it| TreeError::unmeasured(it.message, it.remedy))
        })
    }

    /// Fetches the files of `commit` that a partial clone lacks, in one go.
    fn backfill(&self, commit: CommitId) -> Result<()> {
        let Some(promisor) = &self.promisor else { return Ok(()) };
        let git = self.git().args(["rev-list", "--objects", "--quiet", "--missing=print"]);
        let listing = git.args(["--no-walk", &commit.to_string()]).output()?;
        let missing = listing.lines().filter_map(|line| line.strip_prefix(b"?"));
        let missing: Vec<ObjectId> = missing.map(parse).collect::<Result<_>>()?;
        if !missing.is_empty() {
            // The remote must not conclude from our commits that we have their files.
            let git = self.git().set("fetch.negotiationAlgorithm", "noop");
            let git = fetch_command(git, &["--filter=blob:none"], &promisor.remote);
            git.input_lines(missing).run()?.or(|stderr| cannot_fetch(&stderr))?;
        }
        Ok(())
    }
}

fn fetch_command(git: Git, flags: &[&str], remote: &str) -> Git {
    git.args(["fetch", "--quiet", "--stdin"])
        // Write no ref but those named: the remote's own refspecs would add tracking refs.
        .args(["--no-tags", "--refmap=", "--no-prune", "--no-write-fetch-head"])
        // No ref reaches our objects, so maintenance would delete them.
        .args(["--no-auto-maintenance", "--no-write-commit-graph", "--no-recurse-submodules"])
        .args(flags)
        .args(["--", remote])
}
