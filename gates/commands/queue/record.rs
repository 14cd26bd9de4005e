//! Enters what the queue found, and what it did, in the report.

use std::collections::HashMap;

use landgate_common::engine::queue::{Fate, Hold, Sifted};
use landgate_common::engine::{Changes, Judgement, Session};
use landgate_common::model::ids::{CommitId, TreeId};
use landgate_common::model::landing::Landing;
use landgate_common::model::verdict::{Outcome, Verdict};

use super::Steps;
use crate::report::{ChangeReport, QueueState, Report};
use crate::saved::Saved;

/// Starts afresh, since an earlier plan may have been upset.
pub fn begin(report: &mut Report, session: &Session<'_>) {
    *report = Report { plan: Some(Vec::new()), landed: Some(None), ..Report::new(&report.command) };
    report.begin(session);
}

pub fn sifted(report: &mut Report, sifted: Sifted, changes: &Changes, base: TreeId) {
    let Sifted { fates, plan, base: of_base, effort } = sifted;
    for (entry, fate) in report.changes.iter_mut().zip(fates) {
        entry.state = Some(match fate {
            Fate::Lands => QueueState::Lands,
            Fate::Landed(commit) => {
                landed_earlier(entry, commit);
                continue;
            }
            Fate::Empty => {
                entry.empty = true;
                QueueState::Empty
            }
            Fate::Waits(wait) => {
                (entry.reason, entry.next) = (Some(wait.to_string()), wait.next_action());
                QueueState::Waits
            }
            Fate::Held(hold) => {
                held(entry, hold, changes, &of_base, base);
                QueueState::Held
            }
        });
    }
    let steps = plan
        .into_iter()
        .map(|(place, trial)| (place, Landing::Clean(trial.subject.tip), trial.judgement));
    planned(report, steps, base);
    report.effort = Some(effort);
    report.base_judged(of_base);
    conclude(report);
}

pub fn landed_earlier(entry: &mut ChangeReport, commit: CommitId) {
    (entry.state, entry.commit) = (Some(QueueState::LandedEarlier), Some(commit));
}

/// `proofs` are for the last of `steps`.
pub fn taken_from(
    report: &mut Report,
    saved: &Saved,
    steps: &Steps,
    proofs: Vec<Judgement>,
    base: TreeId,
) {
    let unproved = std::iter::repeat_n(Judgement::default(), steps.len() - proofs.len());
    let steps = steps.iter().zip(unproved.chain(proofs)).enumerate();
    planned(
        report,
        steps.map(|(place, ((_, tip), proof))| (place, Landing::Clean(*tip), proof)),
        base,
    );
    report.changes.retain(|entry| entry.state.is_some());
    // So that their authors hear of it from the job that holds the token.
    let is_held = |entry: &&ChangeReport| {
        entry.state == Some(QueueState::Held)
            && saved.changes.iter().all(|change| change.id != entry.id)
    };
    for mut entry in saved.report.changes.iter().filter(is_held).cloned() {
        entry.checks.iter_mut().for_each(|check| (check.cached, check.log) = (true, None));
        report.changes.push(ChangeReport { commit: None, ..entry });
    }
    report.policy = Some(saved.policy.clone());
    conclude(report);
}

/// `commits` has one for each step of the plan.
pub fn landed(report: &mut Report, commits: &[CommitId]) {
    let mut before = report.base.as_ref().map(|base| base.commit);
    let mut entries: HashMap<String, &mut ChangeReport> =
        report.changes.iter_mut().map(|entry| (entry.id.clone(), entry)).collect();
    for (id, &commit) in report.plan.iter().flatten().zip(commits) {
        if let Some(entry) = entries.get_mut(id) {
            // A squash or a rebase of what the steps before it have done already leaves no commit.
            entry.commit = Some(commit).filter(|commit| before != Some(*commit));
            entry.state =
                Some(if entry.commit.is_some() { QueueState::Landed } else { QueueState::Empty });
        }
        before = Some(commit);
    }
    report.landed = Some(commits.last().copied());
}

fn planned(
    report: &mut Report,
    steps: impl Iterator<Item = (usize, Landing, Judgement)>,
    base: TreeId,
) {
    let mut plan = Vec::new();
    for (place, landing, judgement) in steps {
        let entry = &mut report.changes[place];
        entry.landed_on(report.tree.unwrap_or(base), &landing, false);
        entry.state = Some(QueueState::Lands);
        // On its way the search may have seen a step fail that a later one repairs.
        if judgement.checks.iter().all(|check| check.verdict == Verdict::Pass) {
            entry.judged(judgement);
        }
        report.tree = entry.tree;
        plan.push(entry.id.clone());
    }
    report.plan = Some(plan);
}

fn held(
    entry: &mut ChangeReport,
    hold: Hold,
    changes: &Changes,
    of_base: &Judgement,
    base: TreeId,
) {
    entry.with = Some(hold.with.iter().map(|&place| changes.list[place].id.clone()).collect());
    match hold.evidence {
        Ok(mut trial) => {
            entry.landed_on(base, &Landing::Clean(trial.subject.tip), false);
            trial.judgement.inherit_from(of_base);
            entry.judged(trial.judgement);
        }
        Err(conflict) => entry.landed_on(base, &Landing::Conflict(conflict), changes.by_default),
    }
}

/// Unlike in the gates, a base that does not pass is a finding of its own, unless the plan repairs it.
fn conclude(report: &mut Report) {
    report.conclude();
    let Some(base) = report.base.as_ref().filter(|_| report.tree.is_none()) else { return };
    match (base.verdict, base.checks.iter().find(|check| check.verdict == Verdict::Unmeasured)) {
        (Verdict::Fail, _) => report.outcome = report.outcome.max(Outcome::Finding),
        (_, Some(check)) => report.fail_with(check.lack_of_verdict("the base")),
        _ => {}
    }
}
