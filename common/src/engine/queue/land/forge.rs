//! Has the forge merge a plan's pull requests one by one, and checks the base before and after each.

use bstr::ByteSlice;

use super::{LandingFailure, PassedPlan, Transfer};
use crate::engine::queue::pause;
use crate::engine::queue::setup::Setup;
use crate::engine::{Inputs, Step};
use crate::model::{
    Base, CheckResult, EventKind, MERGE_CHECK, Measurement, MergeReply, QueueEntry, StaleReason,
    Tip, TreeId, WaitReason,
};
use crate::retry::unix_millis;
use crate::text::first_few;
use crate::{Error, Result, RetryPolicy};

pub(super) fn land(
    plan: &mut PassedPlan,
    transfer: &mut Transfer<'_, '_>,
) -> Result<(), LandingFailure> {
    let inputs = transfer.setup.inputs;
    let forge = inputs.forge.require_client()?;
    let tested = plan.steps[plan.steps.len() - 1].tip.tree;
    for index in 0..plan.steps.len() {
        if plan.step(index).before == plan.steps[index].tip {
            transfer.commits.push(None);
            continue;
        }
        // A merge takes seconds, in which the next pull request may be vetoed, or pointed at another branch.
        let base = Base { tip: transfer.tip, ..plan.base.clone() };
        let confirm = |plan: &mut PassedPlan, transfer: &mut Transfer<'_, '_>| match transfer
            .confirm(&base, &mut plan.steps[index..=index])
        {
            Err(LandingFailure::Stale(StaleReason::BaseMoved)) => Ok(()),
            confirmed => confirmed,
        };
        if base.tip != plan.base.tip {
            confirm(plan, transfer)?;
        }
        let step = plan.step(index);
        let has_passed = step.after.tree == tested || plan.steps[index].passed.is_tested();
        let step = Step { batch: (!has_passed).then_some(tested), ..step };
        let message = step.message(inputs)?;
        let change = step.change;
        let label = change.label();
        let pull = change.pull_in(&transfer.pulls).expect("only pull requests are admitted");

        let announced = transfer.session.notifier.announce(inputs, change, &transfer.pulls);
        match tip_now(inputs, base.tip)? {
            now if now == base.tip => {}
            _ if base.tip == plan.base.tip => {
                return Err(LandingFailure::Stale(StaleReason::BaseMoved));
            }
            now => {
                let what = format!("somebody else moved the base before {label} was merged");
                return Err(stop_and_pause(transfer.setup, &what, now, base.tip.tree)?.into());
            }
        }
        match forge.merge(pull, inputs.merger.method, &message.to_str_lossy())? {
            MergeReply::Merged => {
                transfer.tip = tip_after(inputs, base.tip)?;
                let has_moved = transfer.tip != base.tip;
                if has_moved {
                    transfer.commits.push(Some(transfer.tip.commit));
                }
                if !has_moved || transfer.tip.tree != step.after.tree {
                    let what = format!("the merge of {label} has left the base at another tree");
                    return Err(stop_and_pause(
                        transfer.setup,
                        &what,
                        transfer.tip,
                        step.after.tree,
                    )?
                    .into());
                }
            }
            MergeReply::HeadMoved => {
                return Err(LandingFailure::Stale(StaleReason::HeadMoved(change.id.clone())));
            }
            MergeReply::IsBehind => {
                let session = &mut *transfer.session;
                session.intake.facts.refuse(change, base.tip.commit, WaitReason::IsBehind);
                session.recorder.record([
                    EventKind::RefusedAsBehind { at: unix_millis() },
                    EventKind::Decided(QueueEntry::waits(change, WaitReason::IsBehind)),
                ])?;
                return Err(LandingFailure::LeftOut(change.id.clone()));
            }
            MergeReply::NotNow { message, remedy } => {
                announced?;
                let problem = format!("the forge does not merge it for now: {message}");
                let reason = WaitReason::Rule { problem, remedy };
                let session = &mut *transfer.session;
                session.intake.facts.put_off(change, base.tip.commit, reason.clone());
                session.recorder.decide([QueueEntry::waits(change, reason)])?;
                return Err(LandingFailure::LeftOut(change.id.clone()));
            }
            MergeReply::Refused { message, remedy } => {
                // The rules may ask for the queue's own status, and then its absence is not the author's doing.
                announced?;
                // A rule that has just ceased to be met makes it wait, and needs no retry.
                confirm(plan, transfer)?;
                let reason = format!("the forge refuses to merge it: {message}");
                let refusal = CheckResult::new(MERGE_CHECK, Measurement::Fail { reason }, None);
                let refusal = CheckResult { remedy: Some(remedy), ..refusal };
                return Err(transfer.hold_back(&plan.steps[index], refusal));
            }
        }
    }
    Ok(())
}

/// Reads where the base is. It was last seen at `known`.
fn tip_now(inputs: &Inputs<'_>, known: Tip) -> Result<Tip> {
    let gone = || Error::landing("the base's branch is gone", "restore it on the forge");
    inputs.merger.scratch().tip(inputs.tip_now(known.commit)?.ok_or_else(gone)?)
}

/// A forge may answer a moment before its git server shows the merge.
fn tip_after(inputs: &Inputs<'_>, before: Tip) -> Result<Tip> {
    let mut retry = RetryPolicy::default();
    loop {
        let now = tip_now(inputs, before)?;
        if now != before || !retry.pause(drop)? {
            return Ok(now);
        }
    }
}

/// Pauses the queue since the base is at `now`, and not at the `expected` tree. It returns the error to end with.
fn stop_and_pause(setup: Setup<'_>, what: &str, now: Tip, expected: TreeId) -> Result<Error> {
    let delta = setup.workspace.scratch.delta(expected, now.tree)?;
    let paths: Vec<String> = delta.files.keys().map(ToString::to_string).collect();
    let paths = if paths.is_empty() { "no path".into() } else { first_few(&paths) };
    let problem =
        format!("{what}: {} differs from what was expected in {paths}", now.commit.short());
    Ok(pause::because_of(setup, &problem))
}
