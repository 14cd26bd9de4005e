//! Frees space in the state folder. `prune` keeps it within limits, and `clean` removes all that no
//! live run may need.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::run::Run;
use super::slots::{Slot, is_busy};
use super::state_folder::{Folder, PRUNE_STAMP, State, create_private_dir};
use crate::error::InState;
use crate::files::size;
use crate::process::{end_orphans, signals};
use crate::{Result, files};

/// How many entries of one kind are kept, and how large they may be together.
struct Limit {
    count: usize,
    bytes: u64,
}

const ATTEMPTS: Limit = Limit { count: 200, bytes: 1 << 30 };
const VERDICTS: Limit = Limit { count: 10_000, bytes: 1 << 30 };
const SLOTS: Limit = Limit { count: 64, bytes: 32 << 30 };

/// A run prunes if this long has passed since the last pruning, or there are `SPARE_ATTEMPTS` too many.
const INTERVAL: Duration = Duration::from_secs(60 * 60);
const SPARE_ATTEMPTS: usize = 50;

impl State {
    /// Moves the oldest entries that exceed a limit into the workspace of `run`, to go with it.
    pub fn prune(&self, run: &Run) -> Result<()> {
        let stamp = self.root.join(PRUNE_STAMP);
        let is_recent = files::is_younger_than(&stamp, INTERVAL);
        let attempts = || self.list(Folder::Logs);
        if is_recent && attempts().len() <= ATTEMPTS.count + SPARE_ATTEMPTS {
            return Ok(());
        }

        let _registry = self.lock_registry()?;

        let ended = attempts().into_iter().rev().filter(|attempt| !self.is_live(attempt));
        let mut excess = ATTEMPTS.excess(ended.collect());
        // Another run may be about to read a verdict, or to quote its log.
        if self.is_alone(run) {
            for folder in [Folder::Verdicts, Folder::LastResults, Folder::Resolutions, Folder::Held]
            {
                excess.extend(VERDICTS.excess(newest_first(self.list(folder))));
            }
            let mut slots = newest_first(self.list_slots());
            slots.retain(|slot| !is_busy(slot));
            // They may be on another disk than `run`, so they cannot be moved there.
            for folder in SLOTS.excess(slots) {
                if let Some(slot) = Slot::try_take(&folder)? {
                    slot.empty()?;
                    discard(&folder)?;
                }
            }
            let unused = self.path(Folder::Slots);
            if unused != self.slots && unused.exists() {
                excess.push(unused);
            }
            fs::write(&stamp, "").in_state(&stamp)?;
        }
        for (number, path) in excess.iter().enumerate() {
            fs::rename(path, run.folder.join(format!("pruned-{number}"))).in_state(path)?;
        }
        Ok(())
    }

    /// Removes the attempt of the ended run with this `token`. Unless another run than `run` is live,
    /// the verdicts that it measured go too.
    pub fn forget_run(&self, token: &str, run: &Run) -> Result<()> {
        let _registry = self.lock_registry()?;
        let mut paths = if self.is_alone(run) { self.list(Folder::Verdicts) } else { Vec::new() };
        paths.retain(|verdict| verdict.join(format!("{token}.log")).exists());
        paths.push(self.path(Folder::Logs).join(token));
        paths.iter().try_for_each(|path| files::remove(path).in_state(path))
    }

    fn is_alone(&self, run: &Run) -> bool {
        self.list(Folder::Runs).iter().all(|other| *other == run.folder || !self.is_live(other))
    }

    /// Frees all that no live run needs. It records nothing, so that it works on a full disk.
    pub fn clean(&self) -> Result<Cleaned> {
        let (freed_bytes, live_runs) = if self.exists() { self.free()? } else { (0, 0) };
        let folder = self.root.display().to_string();
        let mut kept_bytes = size(&self.root);
        if self.exposed_folder().is_some() {
            kept_bytes += self.list_slots().iter().map(|slot| size(slot)).sum::<u64>();
        }
        Ok(Cleaned { folder, freed_bytes, kept_bytes, live_runs })
    }

    fn free(&self) -> Result<(u64, usize)> {
        let _registry = self.lock_registry()?;

        let (live, mut unused): (Vec<_>, Vec<_>) =
            self.list(Folder::Runs).into_iter().partition(|run| self.is_live(run));
        for workspace in &unused {
            end_orphans(workspace);
        }
        unused.extend(self.list(Folder::Logs).into_iter().filter(|logs| !self.is_live(logs)));

        for mut journal in self.journals(None) {
            journal.forget_watcher()?;
        }

        let mut freed = 0;
        for folder in self.list_slots() {
            // Taking a slot also ends what a killed run left running there.
            if let Some(slot) = Slot::try_take(&folder)? {
                let before = size(&folder);
                slot.empty()?;
                freed += before.saturating_sub(size(&folder));
            }
        }
        if live.is_empty() {
            if !self.list_slots().is_empty() {
                freed += discard(&self.slots)?;
            }
            unused.extend(SHARED.map(|folder| self.path(folder)));
            unused.push(self.scratch());
        }
        // Each is moved first, so that an interruption leaves no half repository for a run to
        // trust.
        let trash = create_private_dir(self.path(Folder::Runs))?.join("cleaned");
        unused.retain(|path| path.exists() && *path != trash);
        freed += discard(&trash)?;
        for path in unused {
            signals::check()?;
            fs::rename(&path, &trash).in_state(&path)?;
            freed += discard(&trash)?;
        }
        Ok((freed, live.len()))
    }
}

impl Limit {
    /// The newest always stays and is not measured, which spares a walk through the one usual slot.
    fn excess(&self, mut newest_first: Vec<PathBuf>) -> Vec<PathBuf> {
        let mut total = 0;
        let fits = |path: &&PathBuf| {
            total += size(path);
            total <= self.bytes
        };
        let older = newest_first.iter().take(self.count).skip(1).take_while(fits).count();
        newest_first.split_off((older + 1).min(newest_first.len()))
    }
}

fn newest_first(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort_by_cached_key(|path| path.metadata().and_then(|found| found.modified()).ok());
    paths.reverse();
    paths
}

/// Any live run may be about to read these.
const SHARED: [Folder; 7] = [
    Folder::Resolutions,
    Folder::Verdicts,
    Folder::LastResults,
    Folder::Forecast,
    Folder::Flakiness,
    Folder::Held,
    Folder::Slots,
];

/// What `clean` freed and kept in one state folder.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cleaned {
    pub folder: String,
    pub freed_bytes: u64,
    pub kept_bytes: u64,
    /// While there are any, verdicts and the scratch repository stay.
    pub live_runs: usize,
}

fn discard(path: &Path) -> Result<u64> {
    let bytes = size(path);
    files::remove(path).in_state(path).map(|()| bytes)
}
