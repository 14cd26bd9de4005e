//! Finds the changes that would overwrite somebody's work in a checkout of the base. Each waits until that
//! work is out of its way, and the others land.

use std::collections::BTreeMap;

use crate::Result;
use crate::engine::Inputs;
use crate::git::{LocalBranch, Obstacle, UserRepo};
use crate::model::{Base, Change, ChangeId, Delta, QueueEntry, Tip, WaitReason};

/// The changes that wait, each with its part of the landing that was refused.
#[derive(Default)]
pub(super) struct Obstructed(BTreeMap<ChangeId, (Change, Delta)>);

impl Obstructed {
    /// Returns the entries of the changes of `plan` that must wait, and remembers them. `tips` has the tip
    /// after each change. It fails if nothing at all can land now.
    pub fn find(
        &mut self,
        inputs: &Inputs<'_>,
        base: &Base,
        plan: &[&Change],
        tips: &[Tip],
    ) -> Result<Vec<QueueEntry>> {
        let scratch = inputs.merger.scratch();
        let Some(last) = tips.last() else { return Ok(Vec::new()) };
        let whole = scratch.delta(base.tip.tree, last.tree)?;
        let obstacles = in_the_way(inputs, base, &whole)?;
        if obstacles.is_empty() {
            return Ok(Vec::new());
        }
        let mut entries = Vec::new();
        let mut before = base.tip;
        for (&change, &tip) in plan.iter().zip(tips) {
            let step = scratch.delta(before.tree, tip.tree)?;
            let mut own = whole.clone();
            own.files.retain(|path, _| step.files.contains_key(path));
            if let Some(reason) = reason_to_wait(&own, &obstacles) {
                self.0.insert(change.id.clone(), (change.clone(), own));
                entries.push(QueueEntry::waits(change, reason));
            }
            before = tip;
        }
        Ok(entries)
    }

    /// Looks again, and returns those of `changes` that still wait, each with the reason.
    pub fn still_waiting(
        &mut self,
        inputs: &Inputs<'_>,
        base: &Base,
        changes: &[Change],
    ) -> Result<Vec<(Change, WaitReason)>> {
        let mut waiting = Vec::new();
        for (id, (change, delta)) in std::mem::take(&mut self.0) {
            let is_listed = changes.iter().any(|it| it.id == id && it.head == change.head);
            if is_listed
                && still_applies(inputs, base, &delta)?
                && let Some(reason) = reason_to_wait(&delta, &in_the_way(inputs, base, &delta)?)
            {
                waiting.push((change.clone(), reason));
                self.0.insert(id, (change, delta));
            }
        }
        Ok(waiting)
    }
}

/// Lists the work that would be lost if `delta` landed on `base`. A remote has a checkout to look at only if
/// it is a folder on this machine.
pub(super) fn in_the_way(inputs: &Inputs<'_>, base: &Base, delta: &Delta) -> Result<Vec<Obstacle>> {
    let user = inputs.remotes.user;
    let Some(remote) = base.remote() else {
        return local_branch(inputs, user, base).obstacles(base.tip.commit, delta);
    };
    match user.remote_with_checkout(remote) {
        Some(other) => local_branch(inputs, &other, base).obstacles(base.tip.commit, delta),
        None => Ok(Vec::new()),
    }
}

/// The base's branch in `user`'s repository.
pub(super) fn local_branch<'a>(
    inputs: &'a Inputs<'_>,
    user: &'a UserRepo,
    base: &'a Base,
) -> LocalBranch<'a> {
    let merge_tree = inputs.merger.merge_tree;
    LocalBranch {
        user,
        name: base.own_name(),
        scratch: merge_tree.scratch,
        workspace: merge_tree.temporary,
    }
}

/// Says which of `obstacles` are in the way of `delta`, if any are.
fn reason_to_wait(delta: &Delta, obstacles: &[Obstacle]) -> Option<WaitReason> {
    let error =
        Obstacle::refusal(obstacles.iter().filter(|it| delta.files.contains_key(&it.blocks)))?;
    Some(WaitReason::WorkInTheWay { problem: error.message, remedy: error.remedy })
}

/// Whether the paths of `delta` are in the base as they were when it was made.
fn still_applies(inputs: &Inputs<'_>, base: &Base, delta: &Delta) -> Result<bool> {
    for (path, change) in &delta.files {
        let now = inputs.merger.scratch().entry_at(base.tip.tree, path.as_ref())?;
        if now.filter(|entry| entry.as_tree().is_none()) != change.old {
            return Ok(false);
        }
    }
    Ok(true)
}
