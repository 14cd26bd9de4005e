//! Makes real commits for a plan, and moves the base to them or not at all.

use super::{LandingFailure, LandingResult, PassedPlan};
use crate::engine::Inputs;
use crate::engine::queue::notify::Notifier;
use crate::engine::queue::obstacles;
use crate::git::{Committer, Obstacle, PushResult, RefUpdate, Remote};
use crate::model::{Base, ChangeStatus, StaleReason, Tip};
use crate::{Error, Result};

/// GitHub refuses a push that edits a workflow, unless the token is allowed that by name.
const WORKFLOWS_REMEDY: &str =
    "give the queue's token the `workflow` scope or the Workflows permission, or merge it by hand";

/// What git says when a remote's checkout is in the way of a push, which is no fault of any change.
const CHECKOUT_REFUSALS: [&str; 5] = [
    "(branch is currently checked out)",
    "(Could not update working tree to new HEAD)",
    "(Up-to-date check failed)",
    "(Working directory has staged changes)",
    "(Working directory has unstaged changes)",
];

pub(super) fn land(
    inputs: &Inputs<'_>,
    committer: &Committer<'_>,
    plan: &PassedPlan<'_>,
    notifier: &mut Notifier,
    result: &mut LandingResult,
) -> Result<(), LandingFailure> {
    let scratch = inputs.merger.scratch();
    let base = plan.base;
    let mut steps = plan.steps.to_vec();
    let mut real = base.tip;
    for (index, entry) in steps.iter_mut().enumerate() {
        let before = real;
        real = plan.step(index).commit(inputs, committer, real)?;
        // A squash or a rebase of what the steps before it have done already leaves no commit.
        entry.status =
            if real == before { ChangeStatus::Empty } else { ChangeStatus::Landed(real.commit) };
    }
    if plan.tips.last().map(|tip| tip.tree) != Some(scratch.tip(real.commit)?.tree) {
        let message = "the commit that was made does not hold the tested tree".to_owned();
        return failed(message, "report this as a bug");
    }
    for entry in steps.iter().filter(|entry| entry.status != ChangeStatus::Empty) {
        // A push does not need the status, and a note tells of its failure.
        _ = notifier.announce(inputs, &entry.result.change, &plan.admission.pulls);
    }

    match base.remote() {
        Some(remote) => push(inputs, remote, base, real)?,
        None => {
            if !obstacles::local_branch(inputs, inputs.remotes.user, base).land(base.tip, real)? {
                return Err(LandingFailure::Stale(StaleReason::BaseMoved));
            }
        }
    }
    result.landed = steps;
    result.tip = real;
    Ok(())
}

/// Moves the base, which is on the remote with this `name`, to `tip`.
fn push(inputs: &Inputs<'_>, name: &str, base: &Base, tip: Tip) -> Result<(), LandingFailure> {
    let scratch = inputs.merger.scratch();
    let branch = base.own_name();
    let commit = tip.commit;
    let remote = Remote::named(name, inputs.remotes.user, scratch)?;
    inputs.remotes.sources(base)?.upload_lfs_files(&remote, branch, base.tip, tip)?;
    let delta = scratch.delta(base.tip.tree, tip.tree)?;
    if let Some(refusal) = Obstacle::refusal(&obstacles::in_the_way(inputs, base, &delta)?) {
        return Err(refusal.into());
    }
    let update = RefUpdate { name: branch, from: Some(base.tip.commit), to: Some(commit) };
    let pushed = remote.push(scratch, &[update])?;

    // git's answer can be lost, so only a look at the branch tells what happened.
    match (inputs.tip_now(commit)?, pushed) {
        (Some(now), _) if now == commit || scratch.merge_bases(now, commit)? == [commit] => Ok(()),
        (_, PushResult::Done) => failed(
            format!("the push of {} was accepted, but `{branch}` does not hold it", commit.short()),
            "see that the remote pushes to where it fetches from, and that nothing rewrites the branch",
        ),
        (now, PushResult::Failed(_)) if now != Some(base.tip.commit) => {
            Err(LandingFailure::Stale(StaleReason::BaseMoved))
        }
        (_, PushResult::Failed(said)) => {
            let message = format!("`{branch}` was not moved, and nothing has landed: {said}");
            if CHECKOUT_REFUSALS.iter().any(|refusal| said.contains(refusal)) {
                return failed(
                    message,
                    "the remote has that branch checked out: commit or stash the edits there, or switch it to another branch",
                );
            }
            let needs_permission = said.contains("to create or update workflow");
            let remedy = if needs_permission {
                WORKFLOWS_REMEDY
            } else {
                "check your right to push; if the branch is protected, set `[queue] land = \"forge\"`, or let this account push to it directly"
            };
            let error = Error::landing(message, remedy);
            // A push that never arrived, or whose login was refused, says nothing about any change.
            if !said.contains("[remote rejected]") {
                return Err(error.into());
            }
            let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
            let own_remedy = needs_permission.then(|| remedy.to_owned());
            Err(LandingFailure::PushRefused { message: said, own_remedy, error })
        }
    }
}

fn failed(message: String, remedy: &str) -> Result<(), LandingFailure> {
    Err(Error::landing(message, remedy).into())
}
