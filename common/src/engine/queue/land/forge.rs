//! Has the forge merge a plan's pull requests one by one, and checks the base before and after each.

use std::slice;

use bstr::ByteSlice;

use super::{LandingFailure, LandingResult, PassedPlan};
use crate::engine::queue::intake::{Intake, LookCache};
use crate::engine::queue::notify::Notifier;
use crate::engine::queue::pause;
use crate::engine::{Inputs, Step};
use crate::model::{
    Base, ChangeStatus, CheckResult, MERGE_CHECK, Measurement, MergeReply, QueueEntry, StaleReason,
    Tip, TreeId, WaitReason,
};
use crate::text::first_few;
use crate::{Error, Result, RetryPolicy};

pub(super) fn land(
    intake: &Intake<'_>,
    plan: &PassedPlan<'_>,
    cache: &mut LookCache,
    notifier: &mut Notifier,
    result: &mut LandingResult,
) -> Result<(), LandingFailure> {
    let inputs = intake.inputs;
    let forge = inputs.forge.require_client()?;
    let merger = inputs.merger;
    let unfit = plan.unfit_for_forge(inputs)?;
    if !unfit.is_empty() {
        return Err(LandingFailure::NotMerged(unfit));
    }

    let tested = plan.tips[plan.tips.len() - 1].tree;
    for (index, entry) in plan.steps.iter().enumerate() {
        let step = plan.step(index);
        let change = step.change;
        let label = step.change.label();
        let with_status = |status| QueueEntry { status, result: entry.result.clone() };
        if step.before == step.after {
            result.landed.push(with_status(ChangeStatus::Empty));
            continue;
        }
        let pull = change.pull_in(&plan.admission.pulls);
        let pull = pull.expect("only pull requests are admitted");
        let has_passed = step.after.tree == tested || !entry.result.checks.is_empty();
        let step = Step { batch: (!has_passed).then_some(tested), ..step };
        let message = step.message(inputs)?;

        // A merge takes seconds, in which the next pull request may be vetoed, or pointed at another branch.
        let base = &Base { tip: result.tip, ..plan.base.clone() };
        let mut confirm =
            || match intake.confirm(base, plan.admission, slice::from_ref(change), cache)? {
                Ok(_) | Err(StaleReason::BaseMoved) => Ok(()),
                Err(reason) => Err(LandingFailure::Stale(reason)),
            };
        if base.tip != plan.base.tip {
            confirm()?;
        }
        let announced = notifier.announce(inputs, change, &plan.admission.pulls);
        match tip_now(inputs, result.tip)? {
            now if now == result.tip => {}
            _ if result.tip == plan.base.tip => {
                return Err(LandingFailure::Stale(StaleReason::BaseMoved));
            }
            now => {
                let what = format!("somebody else moved the base before {label} was merged");
                return Err(stop_and_pause(inputs, &what, now, result.tip.tree)?.into());
            }
        }
        let entry = match forge.merge(pull, merger.method, &message.to_str_lossy())? {
            MergeReply::Merged => {
                result.tip = tip_after(inputs, result.tip)?;
                let has_moved = result.tip != base.tip;
                if has_moved {
                    result.landed.push(with_status(ChangeStatus::Landed(result.tip.commit)));
                }
                if has_moved && result.tip.tree == step.after.tree {
                    continue;
                }
                let what = format!("the merge of {label} has left the base at another tree");
                return Err(stop_and_pause(inputs, &what, result.tip, step.after.tree)?.into());
            }
            MergeReply::HeadMoved => {
                return Err(LandingFailure::Stale(StaleReason::HeadMoved(change.id.clone())));
            }
            MergeReply::IsBehind => QueueEntry::waits(change, WaitReason::IsBehind),
            MergeReply::Refused { message, remedy } => {
                // The rules may ask for the queue's own status, and then its absence is not the author's doing.
                announced?;
                // A rule that has just ceased to be met makes it wait, and needs no retry.
                confirm()?;
                let reason = format!("the forge refuses to merge it: {message}");
                let check = CheckResult::new(MERGE_CHECK, Measurement::Fail { reason }, None);
                let mut entry = with_status(ChangeStatus::Held { with: Some(Vec::new()) });
                entry.result.checks.push(CheckResult { remedy: Some(remedy), ..check });
                entry
            }
        };
        return Err(LandingFailure::NotMerged(vec![entry]));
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
fn stop_and_pause(inputs: &Inputs<'_>, what: &str, now: Tip, expected: TreeId) -> Result<Error> {
    let delta = inputs.merger.scratch().delta(expected, now.tree)?;
    let paths: Vec<String> = delta.files.keys().map(ToString::to_string).collect();
    let paths = if paths.is_empty() { "no path".into() } else { first_few(&paths) };
    let problem =
        format!("{what}: {} differs from what was expected in {paths}", now.commit.short());
    Ok(pause::because_of(inputs, &problem))
}
