//! Hands out slots, which are reusable places to check a tree out.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::json_file::{self, Versioned};
use super::places;
use super::snapshot::{COPIES, HOME, INDEXES, Scope, Snapshot, TREE};
use super::state_folder::{State, create_private_dir};
use crate::Result;
use crate::error::InState;
use crate::files::{self, Access, Lock};
use crate::model::{CommitId, PathSet, TreeId};
use crate::process::Marker;

const HELD: &str = "held";
/// This file exists while a run uses the slot. In a free slot, it means that the run was killed.
const BUSY: &str = "busy";
/// The slots of this pool are emptied after each use.
const PRIVATE: &str = "private";
const LANDED: &str = "landed.json";
/// This file exists while a check may have written a secret to the checkout.
const HAS_SECRETS: &str = "has-secrets";
/// This file's date is when the slot was last emptied.
const BEGUN: &str = "begun";
const OBJECTS: &str = "objects";
/// This link leads to the check's `TMPDIR`.
const TMP: &str = "tmp";
const SYSTEM_TMP: &str = "system-tmp";

/// Many systems delete the files in `/var/tmp` that nobody has read for 30 days. A build tool would not
/// notice that, so a slot starts afresh before it can happen.
const MAX_AGE: Duration = Duration::from_hours(21 * 24);

/// A folder for a checkout, which one check holds until this value is dropped.
pub struct Slot {
    root: PathBuf,
    pub marker: Marker,
    _held: Lock,
}

/// Where the content of a sandboxed check's slot comes from. Times are in seconds since 1970.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Landed {
    /// The slot's copy is of a pass on this commit's tree, and was made at this time.
    pub copy: Option<(CommitId, u64)>,
    /// The slot is as a pass on this tree left it.
    pub last_pass: Option<TreeId>,
    /// The check builds or downloads something that is worth keeping.
    pub has_output: bool,
    /// When a run on the base last failed to warm the slot.
    pub base_failed_at: u64,
}

impl Versioned for Landed {
    const VERSION: u32 = 1;
}

impl State {
    /// Takes a slot for a check that is given the caller's variables. Nothing written there stays.
    pub fn take_private_slot(&self) -> Result<Slot> {
        let slot = self.take_slot(PRIVATE)?;
        slot.empty()?;
        Ok(slot)
    }

    /// Takes the first free slot of `pool`, or a new one.
    pub fn take_slot(&self, pool: &str) -> Result<Slot> {
        if let Some(folder) = self.exposed_folder() {
            places::claim(folder)?;
        }
        let mut number = 0;
        loop {
            let folder = create_private_dir(self.slots.join(format!("{pool:.8}-{number}")))?;
            if let Some(slot) = Slot::try_take(&folder)? {
                slot.empty_if_old()?;
                return Ok(slot);
            }
            number += 1;
        }
    }

    /// Makes the paths in a check's output relative to its checkout, so that they hold in the reader's own too.
    pub fn without_checkout_folders(&self, line: &str) -> String {
        let slots = format!("{}/", self.slots.display());
        let mut parts = line.split(&slots);
        let mut shorter = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let inside =
                part.split_once('/').and_then(|(_, it)| it.strip_prefix(TREE)?.strip_prefix('/'));
            match inside {
                Some(path) => shorter += path,
                None => shorter += &format!("{slots}{part}"),
            }
        }
        shorter
    }

    /// Ends what the checks of killed runs left running, and removes the secrets that they may have written.
    pub fn sweep_slots(&self) -> Result<()> {
        let mut busy = self.list_slots().into_iter().filter(|slot| is_busy(slot));
        busy.try_for_each(|slot| Slot::try_take(&slot).map(drop))
    }

    /// Lists the slots. In a folder that another user could have made, there are none.
    pub(super) fn list_slots(&self) -> Vec<PathBuf> {
        if self.exposed_folder().is_some_and(|folder| !places::is_private(folder)) {
            return Vec::new();
        }
        files::children(&self.slots)
    }
}

pub(super) fn is_busy(slot: &Path) -> bool {
    slot.join(BUSY).exists()
}

impl Slot {
    pub(super) fn try_take(root: &Path) -> Result<Option<Self>> {
        let Some(_held) = Lock::try_take(&root.join(HELD), Access::Exclusive)? else {
            return Ok(None);
        };
        let marker = Marker::of(root);
        if is_busy(root) {
            marker.end_all();
        }
        fs::write(root.join(BUSY), "").in_state(root)?;
        let slot = Self { root: root.to_owned(), marker, _held };
        if root.join(HAS_SECRETS).exists() {
            slot.empty()?;
        }
        Ok(Some(slot))
    }

    fn empty_if_old(&self) -> Result<()> {
        let begun = self.root.join(BEGUN);
        if files::is_younger_than(&begun, MAX_AGE) {
            return Ok(());
        }
        self.empty()?;
        fs::write(&begun, "").in_state(&begun)
    }

    /// Has the slot emptied when it is next taken, unless [`Self::secrets_are_gone`] comes first.
    pub fn may_get_secrets(&self) -> Result<()> {
        fs::write(self.root.join(HAS_SECRETS), "").in_state(&self.root)
    }

    pub fn secrets_are_gone(&self) -> Result<()> {
        files::remove(&self.root.join(HAS_SECRETS)).in_state(&self.root)
    }

    /// Returns the folder for the objects that a checkout in the sandbox may borrow.
    pub fn objects(&self) -> PathBuf {
        self.root.join(OBJECTS)
    }

    pub fn tree(&self) -> PathBuf {
        self.root.join(TREE)
    }

    pub fn indexes(&self) -> PathBuf {
        self.root.join(INDEXES)
    }

    /// Returns the file that `LANDGATE_CHANGED` names.
    pub fn changed_list(&self) -> PathBuf {
        self.root.join("changed")
    }

    pub fn home(&self) -> PathBuf {
        self.root.join(HOME)
    }

    /// Makes two empty folders: one for a check's `TMPDIR`, and one for a sandbox's `/tmp`.
    pub fn fresh_temporary_folders(&self) -> Result<[PathBuf; 2]> {
        let system_tmp = self.root.join(SYSTEM_TMP);
        files::remove(&system_tmp)
            .and_then(|()| fs::create_dir(&system_tmp))
            .in_state(&system_tmp)?;
        Ok([places::new_temporary_folder(&self.root.join(TMP))?, system_tmp])
    }

    pub fn landed(&self) -> Landed {
        json_file::read(&self.root.join(LANDED)).unwrap_or_default()
    }

    pub fn update_landed(&self, update: impl FnOnce(&mut Landed)) -> Result<()> {
        let mut landed = self.landed();
        update(&mut landed);
        json_file::write(&self.root.join(LANDED), &landed)
    }

    /// Copies the checkout and the home folder, for [`Self::restore_whole`].
    pub fn save_whole(&self) -> Result<()> {
        let snapshot = Snapshot { slot: &self.root, scope: Scope::Whole };
        let begun = if self.root.join(COPIES).exists() { Ok(()) } else { snapshot.begin() };
        begun.and_then(|()| snapshot.save()).inspect_err(|_| _ = self.empty()).in_state(&self.root)
    }

    pub fn restore_whole(&self) -> Result<()> {
        Snapshot { slot: &self.root, scope: Scope::Whole }.restore().in_state(&self.root)
    }

    /// Undoes what earlier runs left: it removes all that they wrote beside the checkout, and puts
    /// the `warm` paths back as the last pass left them.
    pub fn reset(&self, warm: &PathSet) -> Result<()> {
        let ours = [HELD, BUSY, BEGUN, HAS_SECRETS, TMP, TREE, INDEXES, OBJECTS, COPIES, LANDED];
        let is_ours = |path: &PathBuf| ours.iter().any(|name| path.ends_with(name));
        for stray in files::children(&self.root).iter().filter(|path| !is_ours(path)) {
            files::remove(stray).in_state(stray)?;
        }
        let snapshot = Snapshot { slot: &self.root, scope: Scope::WarmPaths(warm) };
        if !warm.is_empty() && snapshot.restore().is_err() {
            self.empty()?;
            snapshot.begin().in_state(&self.root)?;
        }
        Ok(())
    }

    /// Keeps the `warm` paths for later runs. Call it only after a pass.
    pub fn save(&self, warm: &PathSet) -> Result<()> {
        if warm.is_empty() {
            return Ok(());
        }
        // Half a copy is of no use, and may be what filled the disk.
        let saved = Snapshot { slot: &self.root, scope: Scope::WarmPaths(warm) }.save();
        saved.inspect_err(|_| _ = self.empty()).in_state(&self.root)
    }

    /// Throws the checkout away, with its warm paths and their copies.
    pub fn empty(&self) -> Result<()> {
        // The copies are renamed first, so that being cut short leaves no part of them in use.
        let copies = self.root.join(COPIES);
        let discarded = self.root.join("discarded");
        files::remove(&self.root.join(LANDED)).in_state(&self.root)?;
        _ = files::remove(&discarded).and_then(|()| fs::rename(&copies, &discarded));
        for path in [copies, discarded, self.indexes(), self.tree(), self.home(), self.objects()] {
            files::remove(&path).in_state(&path)?;
        }
        self.secrets_are_gone()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // Whatever stays is dealt with when the slot is next taken.
        let is_private =
            self.root.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PRIVATE));
        // What a check filled the disk with would keep every later run from starting.
        if is_private || self.root.join(HAS_SECRETS).exists() || files::is_nearly_full(&self.root) {
            _ = self.empty();
        }
        _ = places::remove_temporary_folder(&self.root.join(TMP));
        _ = files::remove(&self.root.join(SYSTEM_TMP));
        _ = files::remove(&self.root.join(BUSY));
    }
}
