//! Keeps a change that was held back out of the queue, until there is a reason to let it in again.
//!
//! Failures are kept in the state folder, where `--retry` and other runs can reach them, and copied to the
//! forge for runs elsewhere. A conflict takes only a merge to find again, so it is kept in memory.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Result;
use crate::engine::Merger;
use crate::model::{
    Change, ChangeId, ChangeResult, ChangeStatus, CheckResult, MergeResult, QueueEntry, Tip,
    Verdict,
};
use crate::retry::unix_time;
use crate::store::{HoldFolder, StoredHold};

/// The pause before an unmeasured change is tried again doubles at most this often.
const MAX_DOUBLINGS: u32 = 8;
const MAX_REASON_CHARS: usize = 500;

/// The failures that hold changes back under one policy.
pub(super) struct Holds {
    pub folder: HoldFolder,
    /// A digest of the policy, the method, `--steps` and `--sandbox`.
    pub rules: String,
    /// The unit of the pauses before an unmeasured change is tried again.
    pub interval: Duration,
    /// When this run began, as the time since 1970. The verdicts of a hold from before are reused ones.
    pub started: Duration,
}

/// Maps each change that conflicts or lands nothing to its entry, and the base on which that was seen.
#[derive(Default)]
pub(super) struct Unmergeable(BTreeMap<ChangeId, (QueueEntry, Tip)>);

impl Holds {
    /// Returns the entry of `change` if it is to stay out.
    pub fn entry(&self, change: &Change) -> Option<QueueEntry> {
        let StoredHold { with, tree, mut checks, earlier_holds, held_at, .. } =
            self.current(change)?;
        let pause = self.interval * (2_u32.pow(earlier_holds.min(MAX_DOUBLINGS)) - 1);
        let is_due = unix_time() >= Duration::from_millis(held_at) + pause;
        if Verdict::of(&checks) == Verdict::Unmeasured && is_due {
            return None;
        }
        let is_earlier = Duration::from_millis(held_at) < self.started;
        checks = checks
            .into_iter()
            .map(|check| CheckResult { cached: check.cached || is_earlier, ..check })
            .collect();
        let merged = ChangeResult::new(change, MergeResult::Clean { tree, is_empty: false });
        Some(QueueEntry {
            status: ChangeStatus::Held { with },
            result: ChangeResult { checks, ..merged },
        })
    }

    /// Stores a hold that has just been decided.
    pub fn add(&self, result: &ChangeResult) -> Result<()> {
        let Some(tree) = result.tree() else { return Ok(()) };
        let change = &result.change;
        let hold = StoredHold {
            head: change.head,
            rules: self.rules.clone(),
            with: None,
            tree,
            checks: result.checks.clone(),
            earlier_holds: self.current(change).map_or(0, |earlier| earlier.earlier_holds + 1),
            held_at: unix_time().as_millis() as u64,
            is_lifted: false,
        };
        self.folder.write(&change.id, hold)
    }

    /// Adds the partners to a hold, unless the change has been let in since.
    pub fn name_partners(&self, change: &Change, with: &[ChangeId]) -> Result<()> {
        let Some(hold) = self.current(change) else { return Ok(()) };
        self.folder.write(&change.id, StoredHold { with: Some(with.to_vec()), ..hold })
    }

    /// Lets `change` in again.
    pub fn lift(&self, change: &ChangeId) -> Result<()> {
        let Some(hold) = self.folder.read(change).filter(|it| !it.is_lifted) else { return Ok(()) };
        self.folder.write(change, StoredHold { is_lifted: true, checks: Vec::new(), ..hold })
    }

    /// The hold of `change`, cut down to what may stand in a comment.
    pub fn for_forge(&self, change: &Change) -> Option<StoredHold> {
        self.current(change).map(brief)
    }

    /// Takes in a hold that the forge shows, unless a later one is known. It tells whether that was news.
    pub fn learn(&self, change: &Change, shown: StoredHold) -> Result<bool> {
        let is_news = self.folder.read(&change.id).is_none_or(|known| {
            (known.held_at, known.is_lifted) < (shown.held_at, shown.is_lifted)
        });
        if !is_news || shown.head != change.head || shown.rules != self.rules {
            return Ok(false);
        }
        self.folder.write(&change.id, brief(shown))?;
        Ok(true)
    }

    /// Whether a run under other rules holds `change` back.
    pub fn is_held_otherwise(&self, change: &Change) -> bool {
        self.folder
            .read(&change.id)
            .is_some_and(|it| it.head == change.head && it.rules != self.rules && !it.is_lifted)
    }

    fn current(&self, change: &Change) -> Option<StoredHold> {
        self.folder
            .read(&change.id)
            .filter(|it| it.head == change.head && it.rules == self.rules && !it.is_lifted)
    }
}

/// Keeps only the checks that did not pass, without their tests, and without the paths of their logs.
fn brief(mut hold: StoredHold) -> StoredHold {
    hold.checks.retain(|check| check.verdict != Verdict::Pass);
    for check in &mut hold.checks {
        check.log = None;
        check.tests = None;
        check.reason = check.reason.as_ref().map(|reason| format!("{reason:.MAX_REASON_CHARS$}"));
    }
    hold
}

impl Unmergeable {
    /// Remembers `entry`, if it is about a merge.
    pub fn note(&mut self, entry: &QueueEntry, base: Tip) {
        if entry.result.conflict().is_some() || entry.status == ChangeStatus::Empty {
            self.0.insert(entry.id().clone(), (entry.clone(), base));
        }
    }

    /// Returns the entries that still hold for `changes` on `base`, and forgets the others.
    pub fn entries(
        &mut self,
        changes: &[Change],
        base: Tip,
        merger: &Merger<'_>,
    ) -> Result<Vec<QueueEntry>> {
        let heads: BTreeMap<&ChangeId, _> = changes.iter().map(|it| (&it.id, it.head)).collect();
        self.0.retain(|id, (entry, _)| heads.get(id) == Some(&entry.result.change.head));

        // A conflict that rests on a failed fetch may be gone even on the same base.
        let is_provisional =
            |entry: &QueueEntry| entry.result.conflict().is_some_and(|it| it.is_provisional);
        let outdated = |_: &ChangeId, (entry, seen_on): &mut (QueueEntry, Tip)| {
            *seen_on != base || is_provisional(entry)
        };
        let outdated = Vec::from_iter(self.0.extract_if(.., outdated).map(|(_, (entry, _))| entry));
        let landings = merger.merge_changes(base, outdated.iter().map(|it| &it.result.change))?;
        for (entry, landing) in outdated.into_iter().zip(landings) {
            let was_empty = entry.status == ChangeStatus::Empty;
            let is_same =
                landing.tip().map_or(!was_empty, |tip| was_empty && tip.tree == base.tree);
            if is_same && landing.is_provisional() == is_provisional(&entry) {
                self.0.insert(entry.id().clone(), (entry, base));
            }
        }
        Ok(self.0.values().map(|(entry, _)| entry.clone()).collect())
    }
}
