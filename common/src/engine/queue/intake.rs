//! Looks at the remote and the forge, and says which changes the queue may work on now.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::admission::{Admission, AdmissionCache, AdmissionRules, Intent};
use super::comments::Comments;
use super::holds::{Holds, Unmergeable};
use super::obstacles::Obstructed;
use super::pause;
use crate::engine::{ChangeFinder, Changes, CheckRequest, Inputs, SavedReport, Selection, trust};
use crate::model::{
    Base, Change, ChangeId, ChangeName, ChangeStatus, CommitId, Method, PullRequest, QueueEntry,
    StaleReason, Tip, WaitReason,
};
use crate::store::StoredHold;
use crate::{Error, Result};

/// Without `--watch`, the pauses before an unmeasured change is tried again are multiples of this.
pub(super) const RETRY_INTERVAL: Duration = Duration::from_mins(5);

/// What the queue is asked to do.
pub struct QueueRequest {
    pub check: CheckRequest,
    /// Every step of the plan must pass, and not only the last.
    pub steps: bool,
    pub land: bool,
    /// Another job's report, whose plan is taken in place of running checks.
    pub report: Option<SavedReport>,
    /// These changes go to the front, and land during a pause.
    pub first: Vec<ChangeName>,
    /// These changes are let in again if they are held back.
    pub retry: Vec<ChangeName>,
}

/// The way in to the queue, for one policy.
pub(super) struct Intake<'a> {
    pub inputs: &'a Inputs<'a>,
    pub request: &'a QueueRequest,
    pub selection: &'a Selection,
    /// The user named no change, even if `selection` does because it comes from a report.
    pub by_default: bool,
    pub is_watching: bool,
    /// There are none in a run that keeps no hold, and heeds none.
    pub holds: Option<Holds>,
}

/// What one look remembers for the next.
#[derive(Default)]
pub(super) struct LookCache {
    has_looked: bool,
    pub admission: AdmissionCache,
    pub unmergeable: Unmergeable,
    pub obstructed: Obstructed,
    pub comments: Comments,
    /// The changes that the forge would not merge, each with the base on which that was found.
    pub refused: BTreeMap<ChangeId, (QueueEntry, CommitId)>,
    /// The changes on the command line that have landed. A later push under such a name is not urgent.
    landed: HashSet<ChangeId>,
}

impl Intake<'_> {
    /// Lists and pins the changes that ask to land on `base`.
    pub fn changes(&self, base: &Base, cache: &LookCache) -> Result<Changes> {
        let inputs = self.inputs;
        let config = &self.inputs.policy.config;
        if self.request.land {
            trust::require_commits(self.selection)?;
        }
        let finder = ChangeFinder { base, ..inputs.finder() };
        if !matches!(self.selection, Selection::Default) || config.queue.branches.is_none() {
            let mut selection = self.selection.clone();
            if let (Selection::Named(names), true) = (&mut selection, config.queue.delete_branches)
            {
                names.retain(|name| !cache.landed.contains(&name.id()));
            }
            return Ok(Changes { by_default: self.by_default, ..finder.pin(&selection)? });
        }
        let mut changes = if config.has_admission_rule() && inputs.forge.location()?.is_some() {
            finder.pin(self.selection)?
        } else {
            Changes { list: Vec::new(), by_default: true, pulls: None }
        };
        changes.list.extend(inputs.queue_branches()?);
        Ok(changes)
    }

    /// Decides which of `changes` are admitted.
    pub fn admit(&self, base: &Base, changes: Changes, cache: &mut LookCache) -> Result<Admission> {
        if !cache.has_looked {
            self.let_in(&changes.list)?;
        }
        let mut admission = self.decide(base, changes.clone(), cache)?;
        if self.learn_from_comments(&admission, cache)? {
            admission = self.decide(base, changes, cache)?;
        }
        for entry in admission.excluded.values() {
            self.remember(entry, base.tip, cache);
        }
        cache.has_looked = true;
        Ok(admission)
    }

    /// Whether every step of a plan must pass. A rebase by the forge leaves no trailer, by which a later
    /// run could tell that a batch is half landed.
    pub fn tests_every_step(&self) -> bool {
        let inputs = self.inputs;
        self.request.steps || (inputs.lands_by_forge() && inputs.merger.method == Method::Rebase)
    }

    /// Whether the queue takes whichever of the forge's pull requests ask for it.
    pub fn lists_pulls(&self) -> bool {
        self.by_default && self.inputs.policy.config.has_admission_rule()
    }

    /// Naming a change lets it in, so a hold on a named one would last only while the queue watches.
    pub fn lasting_holds(&self) -> Option<&Holds> {
        if self.by_default || self.is_watching { self.holds.as_ref() } else { None }
    }

    /// Whether `pull` may have asked to be queued, as far as the look that gave it `status` shows.
    pub fn may_have_asked(&self, pull: &PullRequest, status: Option<&ChangeStatus>) -> bool {
        match (&self.inputs.policy.config.queue.label, status) {
            _ if !self.by_default => true,
            (Some(label), _) => pull.has_label(label),
            (None, Some(ChangeStatus::Waits(reason))) => !matches!(
                reason,
                WaitReason::LacksVotes { has: 0, .. } | WaitReason::LacksApprovals { has: 0, .. }
            ),
            (None, _) => true,
        }
    }

    /// Takes in what the queue's comments record, and lifts the holds that a comment asks to. It tells
    /// whether anything has changed.
    fn learn_from_comments(&self, admission: &Admission, cache: &mut LookCache) -> Result<bool> {
        let applies =
            self.request.land && self.inputs.is_on_main_remote() && !admission.pulls.is_empty();
        if !applies {
            return Ok(false);
        }
        let Some(holds) = self.lasting_holds() else { return Ok(false) };
        let forge = self.inputs.forge.require_client()?;
        let mut has_changed = false;
        for change in &admission.changes {
            let status = admission.excluded.get(&change.id).map(|entry| &entry.status);
            let pull = change.pull_in(&admission.pulls);
            let Some(pull) = pull.filter(|pull| self.may_have_asked(pull, status)) else {
                continue;
            };
            let thread = cache.comments.read(&*forge, pull)?;
            if thread.refused_as_behind > cache.admission.refused_as_behind {
                cache.admission.refused_as_behind = thread.refused_as_behind;
                has_changed = true;
            }
            let Some(recorded) = &thread.hold else { continue };
            let is_lifted = thread.is_retried || (!cache.has_looked && self.is_let_in(change));
            has_changed |=
                holds.learn(change, StoredHold { is_lifted, ..recorded.hold.clone() })?;
        }
        Ok(has_changed)
    }

    fn decide(&self, base: &Base, changes: Changes, cache: &mut LookCache) -> Result<Admission> {
        cache.refused.retain(|_, (entry, seen_on)| {
            let lasts =
                *seen_on == base.tip.commit || matches!(entry.status, ChangeStatus::Held { .. });
            let Change { id, head, .. } = &entry.result.change;
            lasts && changes.list.iter().any(|change| (&change.id, &change.head) == (id, head))
        });
        let refused = cache.refused.values().map(|(entry, _)| entry.clone());
        let failures = changes.list.iter().filter_map(|change| self.holds.as_ref()?.entry(change));
        let conflicts = cache.unmergeable.entries(&changes.list, base.tip, &self.inputs.merger)?;
        let obstructed = cache.obstructed.entries(self.inputs, base, &changes.list)?;
        let kept_out = failures.chain(conflicts).chain(refused).chain(obstructed);
        let held: BTreeMap<_, _> = kept_out.map(|it| (it.id().clone(), it)).collect();
        let first = self.request.first.iter().map(ChangeName::id);
        let rules = AdmissionRules {
            intent: if self.request.land { Intent::Landing } else { Intent::Preview },
            takes_local_branches: matches!(self.selection, Selection::Branches),
            first: first.filter(|id| !cache.landed.contains(id)).collect(),
            pause: pause::reason_to_wait(self.inputs)?,
            held,
        };
        Admission::decide(self.inputs, base, changes, &rules, &mut cache.admission)
    }

    /// Keeps for later looks what they need to know of `entry`, which was decided on `base`.
    pub fn remember(&self, entry: &QueueEntry, base: Tip, cache: &mut LookCache) {
        cache.unmergeable.note(entry, base);
        let is_first = self.request.first.iter().any(|name| name.id() == *entry.id());
        let change = &entry.result.change;
        // A head that is merely in the base is a branch that nobody has committed to yet.
        let has_landed = entry.status.commit().is_some_and(|commit| commit != change.head);
        if has_landed && (is_first || change.is_named) {
            cache.landed.insert(change.id.clone());
        }
    }

    /// Looks at the remote and the forge again. It returns `None` if the base is no longer `base`.
    pub fn look(&self, base: &Base, cache: &mut LookCache) -> Result<Option<Admission>> {
        if self.inputs.base_now(&self.request.check.source)?.tip != base.tip {
            return Ok(None);
        }
        self.admit(base, self.changes(base, cache)?, cache).map(Some)
    }

    /// Reads the base, the heads and the admission again, just before `plan` is pushed. It returns what
    /// is admitted now, or why the plan, which was made from the admission `before`, may no longer land.
    pub fn confirm(
        &self,
        base: &Base,
        before: &Admission,
        plan: &[Change],
        cache: &mut LookCache,
    ) -> Result<Result<Admission, StaleReason>> {
        for change in plan {
            cache.admission.forget(&change.id);
        }
        let Some(now) = self.look(base, cache)? else { return Ok(Err(StaleReason::BaseMoved)) };
        let heads: BTreeMap<&ChangeId, _> =
            now.changes.iter().map(|it| (&it.id, it.head)).collect();
        let has_new_parent = |change: &Change| {
            now.parents(change).iter().any(|it| !before.parents(change).contains(it))
        };
        let stale = |change @ Change { id, head, .. }: &Change| match heads.get(id) {
            Some(now) if now != head => Some(StaleReason::HeadMoved(id.clone())),
            Some(_) if !now.excluded.contains_key(id) => {
                has_new_parent(change).then(|| StaleReason::NewParent(id.clone()))
            }
            _ => Some(StaleReason::NoLongerAdmitted(id.clone())),
        };
        Ok(match plan.iter().find_map(stale) {
            Some(reason) => Err(reason),
            None => Ok(now),
        })
    }

    /// Lifts the holds of the changes that the command line asks for.
    fn let_in(&self, changes: &[Change]) -> Result<()> {
        let QueueRequest { first, retry, .. } = self.request;
        let asked: Vec<ChangeId> = first.iter().chain(retry).map(ChangeName::id).collect();
        if let Some(id) = asked.iter().find(|id| changes.iter().all(|change| change.id != **id)) {
            return Err(Error::change(
                format!("{} is not among the queue's changes", id.label()),
                "give --first and --retry a change as `landgate queue` lists it, such as 12 or origin/land/x",
            ));
        }
        let Some(holds) = &self.holds else { return Ok(()) };
        for change in changes {
            if self.is_let_in(change) {
                holds.lift(&change.id)?;
            }
        }
        Ok(())
    }

    fn is_let_in(&self, change: &Change) -> bool {
        let QueueRequest { first, retry, check, .. } = self.request;
        check.checks.rerun
            || change.is_named
            || first.iter().chain(retry).any(|it| it.id() == change.id)
    }
}
