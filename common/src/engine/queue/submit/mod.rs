//! `submit`: puts one change in the queue, and returns once that has landed it or can do no more for it.
//!
//! `branch` waits for a branch or a commit in the queue of this clone, and `pull` follows a pull request on the
//! forge. This module makes of the queue's answer one that the change's author can act on.

mod blame;
mod branch;
mod pull;

use std::time::{Duration, Instant};

use crate::engine::stacks::is_reverted;
use crate::engine::{CheckOptions, Inputs, Invocation, Source};
use crate::model::{
    Answer, ChangeName, ChangeStatus, CheckResult, CommitId, Conclude, Conclusion, Conditions,
    Findings, QueueEntry, WaitReason,
};
use crate::text::{first_few, short_ref};
use crate::{Error, Result};

/// What `submit` is asked to do.
pub struct SubmitRequest {
    pub source: Source,
    /// With none, it is the current branch.
    pub change: Option<ChangeName>,
    /// They apply to the runs that this command starts, whoever's changes those test.
    pub checks: CheckOptions,
    pub wait: Option<Duration>,
}

/// What has become of the change.
pub struct SubmitResult {
    pub findings: Findings,
    pub entry: QueueEntry,
    /// Why it has neither landed nor been held back.
    pub error: Option<Error>,
    pub base_move: BaseMove,
}

/// What the commits that the base has gained since a change branched off have to do with its failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BaseMove {
    /// There are none, or it fails without them too.
    Irrelevant,
    /// It passes without them.
    IsCause,
    MayBeCause,
}

/// The time at which `--wait` runs out, if it has been given.
#[derive(Clone, Copy)]
struct Deadline(Option<Instant>);

pub fn submit(invocation: &Invocation<'_>, request: &SubmitRequest) -> Result<SubmitResult> {
    let deadline = Deadline(request.wait.and_then(|wait| Instant::now().checked_add(wait)));
    match &request.change {
        Some(name @ ChangeName::Pull { .. }) => {
            invocation.attempt(false, |workspace| pull::follow(workspace, request, name, deadline))
        }
        _ => invocation
            .rebuilding_if_damaged(|mode| branch::submit(invocation, request, mode, deadline)),
    }
}

impl Deadline {
    fn has_passed(self) -> bool {
        self.0.is_some_and(|end| end <= Instant::now())
    }

    /// Cuts `pause` short, so that it ends by the deadline.
    fn limit(self, pause: Duration) -> Duration {
        self.0.map_or(pause, |end| pause.min(end.saturating_duration_since(Instant::now())))
    }
}

impl SubmitResult {
    fn new(mut conditions: Conditions, answer: Answer) -> Self {
        let Answer { mut entry, base, base_checks, obstacle } = answer;
        // Somebody waits for this very change, so its conflict is the outcome.
        entry.change.is_named = true;
        conditions.base.tip = base;
        let findings = Findings { base_checks, ..Findings::new(conditions, [entry.result()]) };
        let error = obstacle.or_else(|| error_for(&entry, &findings));
        Self { findings, entry, error, base_move: BaseMove::Irrelevant }
    }
}

/// Words the end of a change that has neither landed nor been held back.
fn error_for(QueueEntry { change, status }: &QueueEntry, findings: &Findings) -> Option<Error> {
    let label = change.label();
    let base = short_ref(&findings.conditions.base.name);
    // A pull request keeps its label, and so its place.
    let again = match change.pull {
        Some(_) => "It stays in the queue, and submitting it again follows it",
        None => "Then submit it again",
    };
    Some(match status {
        ChangeStatus::Empty(_) => Error::change(
            format!("{label} has nothing to land: {base} has all of its edits already"),
            "commit what is missing, if anything is; submitting the same commit again is of no use",
        ),
        ChangeStatus::Waits(WaitReason::BaseDoesNotPass) => {
            let check = CheckResult::first_problem(&findings.base_checks);
            let how = check.map(|check| format!(" ({})", check.ending())).unwrap_or_default();
            Error::base(
                format!("{label} has not landed, since the base is red: {base} does not pass{how}"),
                format!("wait for a repair of {base}, or submit one. {again}"),
            )
        }
        ChangeStatus::Waits(reason @ WaitReason::LandsNothing(_)) => Error::change(
            format!("{label} has nothing to land: {reason}"),
            reason.remedy().unwrap_or_default(),
        ),
        ChangeStatus::Waits(reason) => Error::change(
            format!("{label} has not landed, since {reason}"),
            format!("{}. {again}", reason.remedy().unwrap_or_else(|| "wait a moment".into())),
        ),
        _ => return None,
    })
}

/// Words the end of `--wait`. The change had this `status` by then.
fn out_of_time(label: &str, status: Option<&str>, remedy: &str) -> Error {
    let status = status.map(|it| format!(": {it}")).unwrap_or_default();
    Error::limit(format!("--wait ran out before {label} landed{status}"), remedy)
}

/// The base had the head of `answer` before the queue could land it, by `commit`. That is a success only if the
/// head was a change of its own, and that landing has not been reverted.
fn verify_earlier_landing(
    inputs: &Inputs<'_>,
    answer: &mut Answer,
    commit: CommitId,
    uncommitted: &[String],
) -> Result<()> {
    let scratch = inputs.merger.scratch();
    let base = inputs.base.tip;
    let change = &answer.entry.change;
    let mut landing = commit;
    if commit == change.head {
        // No trailer names it. Either it was merged by hand, or the base itself has been at that commit.
        let since = scratch.first_parents_since(change.head, base.commit)?;
        let mut merged_by = None;
        for tip in &since {
            if scratch.merge_bases(tip.commit, change.head)? == [change.head] {
                let is_own = scratch.commit(tip.commit)?.parents.first() == Some(&change.head);
                merged_by = (!is_own).then_some(tip.commit);
                break;
            }
        }
        let Some(merge) = merged_by else {
            let name = short_ref(&inputs.base.name);
            let mut message = format!(
                "{} has nothing to land: it has no commit that {name} lacks",
                change.label()
            );
            if !uncommitted.is_empty() {
                message += &format!(", and this is not committed: {}", first_few(uncommitted));
            }
            answer.obstacle = Some(Error::change(message, "commit your work, and then submit it"));
            answer.entry.status = ChangeStatus::Empty(None);
            return Ok(());
        };
        landing = merge;
    }
    answer.entry.status = if is_reverted(inputs.merger.merge_tree, base, landing)? {
        ChangeStatus::Waits(WaitReason::LandsNothing(landing))
    } else {
        ChangeStatus::LandedEarlier(landing)
    };
    Ok(())
}

impl Conclude for SubmitResult {
    fn conclusion(&self) -> Conclusion {
        self.error.clone().map_or_else(|| self.findings.conclusion(), Conclusion::Unmeasured)
    }
}
