//! Makes real commits for a plan, and moves the base to them or not at all.

use super::{LandingFailure, PassedPlan, Transfer};
use crate::engine::Inputs;
use crate::engine::queue::obstacles;
use crate::error::Owner;
use crate::git::{Committer, NewCommit, Obstacle, PushResult, RefUpdate, Remote};
use crate::model::{Base, COMMIT_CHECK, CheckResult, Measurement, StaleReason, Tip};
use crate::{Error, ErrorKind, Result};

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
    plan: &PassedPlan,
    committer: &Committer<'_>,
    transfer: &mut Transfer<'_, '_>,
) -> Result<(), LandingFailure> {
    let inputs = transfer.setup.inputs;
    let base = &plan.base;
    let mut commits = Vec::new();
    let mut real = base.tip;
    for index in 0..plan.steps.len() {
        let before = real;
        real = commit_step(plan, index, before, committer, transfer)?;
        // A squash or a rebase of what the steps before it have done already leaves no commit.
        commits.push((real != before).then_some(real.commit));
    }
    let tested = plan.steps.last().map(|step| step.tip.tree);
    if tested != Some(inputs.merger.scratch().tip(real.commit)?.tree) {
        let message = "the commit that was made does not hold the tested tree".to_owned();
        return failed(message, "report this as a bug");
    }
    for (step, _) in plan.steps.iter().zip(&commits).filter(|(_, commit)| commit.is_some()) {
        // A push does not need the status, and a note tells of its failure.
        _ = transfer.session.notifier.announce(inputs, &step.admitted.change, &transfer.pulls);
    }

    match base.remote() {
        Some(remote) => push(inputs, remote, base, real)?,
        None => {
            if !obstacles::local_branch(inputs, inputs.remotes.user, base).land(base.tip, real)? {
                return Err(LandingFailure::Stale(StaleReason::BaseMoved));
            }
        }
    }
    transfer.commits = commits;
    transfer.tip = real;
    Ok(())
}

/// Commits one step of `plan` on top of `onto`. If git makes other commits and not that one, as for an author
/// without a name, the change is held back.
fn commit_step(
    plan: &PassedPlan,
    index: usize,
    onto: Tip,
    committer: &Committer<'_>,
    transfer: &mut Transfer<'_, '_>,
) -> Result<Tip, LandingFailure> {
    let setup = transfer.setup;
    let step = plan.step(index);
    match step.commit(setup.inputs, committer, onto) {
        Err(error) if error.kind == ErrorKind::Landing || error.owner() == Owner::Change => {}
        made => return Ok(made?),
    }
    committer
        .commit(NewCommit { message: b"Test\n", ..NewCommit::new(onto.tree, &[onto.commit]) })?;
    let error = match step.commit(setup.inputs, committer, onto) {
        Ok(tip) => return Ok(tip),
        Err(error) if error.kind == ErrorKind::Landing => error,
        Err(error) => setup.suspects.blame(&[step.change.head], error)?,
    };
    let refusal = CheckResult::new(COMMIT_CHECK, Measurement::Fail { reason: error.message }, None);
    let remedy = "give its commits an author and a message that git accepts, and push".to_owned();
    Err(transfer.hold_back(&plan.steps[index], CheckResult { remedy: Some(remedy), ..refusal }))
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
