//! Lands a plan from the report of another job. That job may have run a fork's code, so only its
//! verdicts are believed: the trees are built again, and admission is decided here.

use super::admission::Admission;
use super::intake::{Intake, LookCache, QueueRequest};
use super::land::{Destination, LandingFailure, LandingResult, PassedPlan};
use super::notify::{News, Notifier};
use super::outcome::{PlanSoFar, QueueResult};
use crate::config::Check;
use crate::engine::trust::{self, refusal};
use crate::engine::{CheckRequest, Inputs, Pulls, SavedReport, Selection, Workspace};
use crate::model::{
    Base, Change, ChangeName, ChangeStatus, Conditions, QueueEntry, Tip, WaitReason,
};
use crate::{Error, Result};

/// What a report's plan comes to here.
#[derive(Default)]
struct ReportedPlan {
    steps: Vec<QueueEntry>,
    /// The tip after each step.
    tips: Vec<Tip>,
    /// The changes that have landed already or are held back, of which the forge is to hear.
    others: Vec<QueueEntry>,
}

/// Takes the plan of `saved`, and lands it if asked. It cannot plan again, since it runs no check.
pub(super) fn queue(
    workspace: &Workspace<'_>,
    request: &QueueRequest,
    saved: &SavedReport,
) -> Result<QueueResult> {
    let CheckRequest { source, changes: typed, checks } = &request.check;
    // What the report found landed comes along, since a killed run may have left it open.
    let selection = &Selection::of(saved.pinned().iter().chain(&saved.landed_earlier));
    let inputs = &Inputs::open(workspace, source, selection)?;
    let destination = Destination::if_landing(inputs, request)?;
    let overrides_policy = trust::overriding_flag(inputs, source, checks)?.is_some();
    // A report cannot name its changes for the user, since that would stand in for their label.
    let by_default = !matches!(typed, Selection::Named(_));
    let intake = Intake { inputs, request, selection, by_default, is_watching: false, holds: None };

    let base = &inputs.base;
    let cache = &mut LookCache::default();
    let mut changes = intake.changes(base, cache)?;
    if let Selection::Named(names) = typed {
        match_names(saved, names, &mut changes.list)?;
    }
    inputs.publish(workspace, &changes.list);
    let admission = intake.admit(base, changes, cache)?;
    let ReportedPlan { steps, tips, mut others } =
        plan(saved, inputs, &admission, intake.tests_every_step())?;

    let mut outcome = PlanSoFar { steps, ..PlanSoFar::default() };
    let mut land = |destination: &Destination<'_>| {
        let stale = |what: &str, reason| {
            let message = format!("{what} has landed: {reason} since the plan was tested");
            Error::landing(message, "measure again, and land that report")
        };
        let notifier = &mut Notifier::default();
        let mut base = base.clone();
        let mut failure = None;
        if !tips.is_empty() {
            let now = intake
                .confirm(&base, &admission, &admission.changes[..tips.len()], cache)?
                .map_err(|reason| stale("nothing", reason))?;
            let passed =
                PassedPlan { base: &base, steps: &outcome.steps, tips: &tips, admission: &now };
            let LandingResult { landed, tip, failure: why } =
                destination.land(&passed, &intake, cache, notifier);
            if !landed.is_empty() {
                let rest = outcome.steps.drain(landed.len()..);
                others.extend(
                    rest.map(|it| QueueEntry::waits(&it.result.change, WaitReason::InLine)),
                );
                outcome.steps = landed;
                outcome.landed = Some(tip.commit);
                base.tip = tip;
            }
            failure = why.map(|why| match why {
                LandingFailure::Stale(reason) if outcome.landed.is_some() => {
                    stale("nothing more", reason)
                }
                LandingFailure::Stale(reason) => stale("nothing", reason),
                LandingFailure::PushRefused { error, .. } | LandingFailure::Failed(error) => error,
                LandingFailure::NotMerged(refused) => {
                    let is_refused =
                        |entry: &QueueEntry| refused.iter().any(|it| it.id() == entry.id());
                    outcome
                        .steps
                        .truncate(outcome.steps.iter().position(is_refused).unwrap_or(usize::MAX));
                    others.retain(|entry| !is_refused(entry));
                    let message = format!("the forge will not merge {}", refused[0].id().label());
                    others.extend(refused);
                    Error::landing(message, "do what its comment says, or measure again without it")
                }
            });
        }
        let told = tell_forge(
            &intake,
            &base,
            [&outcome.steps[..], &others].concat(),
            admission.pulls.clone(),
            notifier,
            cache,
        );
        failure.map_or(told, Err)
    };
    let failure = destination.as_ref().and_then(|destination| land(destination).err());
    let conditions = Conditions { policy: saved.policy.clone(), ..inputs.conditions() };
    let result = outcome.result(conditions, others, Vec::new());
    let findings = workspace.publish(result.findings);
    Ok(QueueResult { findings, effort: None, overrides_policy, failure, ..result })
}

/// Tells the forge of `entries`, and of the other pull requests that wait, of which a report says nothing sure.
fn tell_forge(
    intake: &Intake<'_>,
    base: &Base,
    mut entries: Vec<QueueEntry>,
    mut pulls: Pulls,
    notifier: &mut Notifier,
    cache: &mut LookCache,
) -> Result<()> {
    if intake.lists_pulls() && intake.inputs.forge.location()?.is_some() {
        let all = Intake { selection: &Selection::Default, holds: None, ..*intake };
        let now = all.admit(base, all.changes(base, cache)?, cache)?;
        let is_new = |entry: &QueueEntry| entries.iter().all(|it| it.id() != entry.id());
        entries.extend(Vec::from_iter(now.excluded.into_values().filter(is_new)));
        pulls.extend(now.pulls);
    }
    let base = base.tip.commit;
    let line = Vec::new();
    let news = News { intake, base, entries: &entries, line, pulls: &pulls, is_last: true };
    notifier.notify(&news, cache)
}

/// Makes sure that the report is about the changes that the user named.
fn match_names(saved: &SavedReport, names: &[ChangeName], changes: &mut [Change]) -> Result<()> {
    if let Some(id) = names.iter().map(ChangeName::id).find(|id| !saved.listed.contains(id)) {
        return Err(refusal(format!("it says nothing of {}", id.label())));
    }
    for (then, now) in saved.pinned().iter().zip(changes) {
        let name = names.iter().find(|name| name.id() == then.id && name.matches_pin(then.head));
        let name = name.ok_or_else(|| {
            let label = then.label();
            let head = then.head.short();
            refusal(format!("its plan holds {label} at {head}, which was not named"))
        })?;
        now.pin = name.pin().cloned();
    }
    Ok(())
}

/// Returns the report's plan, if all of it is admitted and has passed. With `steps`, each step must have.
fn plan(
    saved: &SavedReport,
    inputs: &Inputs<'_>,
    admission: &Admission,
    steps: bool,
) -> Result<ReportedPlan> {
    let changes = &admission.changes;
    let (planned, others) = changes.split_at(saved.changes.len().min(changes.len()));
    let status = |change: &Change| admission.excluded.get(&change.id).map(|entry| &entry.status);
    for change in planned {
        let reason = match status(change) {
            None | Some(ChangeStatus::LandedEarlier(_)) => continue,
            Some(ChangeStatus::Waits(reason)) => reason.to_string(),
            Some(_) => "it conflicts with the base".to_owned(),
        };
        return Err(refusal(format!("its plan holds {}, but {reason}", change.label())));
    }
    let landed_among = |changes: &[Change]| -> Vec<QueueEntry> {
        let landed = |change: &Change| {
            let commit = status(change)?.commit()?;
            Some(QueueEntry::unmerged(change, ChangeStatus::LandedEarlier(commit)))
        };
        changes.iter().filter_map(landed).collect()
    };
    let landed = landed_among(planned).len();
    if landed > 0 && landed == planned.len() {
        return Ok(ReportedPlan { others: landed_among(changes), ..ReportedPlan::default() });
    }

    require_tested_titles(saved, inputs, planned)?;
    let base = inputs.base.tip;
    let candidates = inputs.merger.merge_as_queue(base, planned)?.candidates;
    let tips: Vec<Tip> = candidates.iter().map(|candidate| candidate.tip).collect();
    let unchecked = if steps { 0 } else { tips.len().saturating_sub(1) };
    let trees: Vec<_> = tips[unchecked..].iter().map(|tip| tip.tree).collect();
    let passes = trust::require_passes(saved, inputs, planned, &trees, true)?;
    if tips.len() < saved.changes.len() || landed > 0 {
        return Err(refusal("its plan conflicts, or has landed in part".into()));
    }

    let checks = vec![Vec::new(); unchecked].into_iter().chain(passes);
    let merges = [base].into_iter().chain(tips.clone()).zip(&tips);
    let steps =
        (planned.iter().zip(merges).zip(checks)).map(|((change, (before, tip)), checks)| {
            QueueEntry::step(change, before.tree, *tip, checks)
        });
    // The held changes come along, so that their authors hear from the job that holds the token.
    let others = [landed_among(others), saved.held.clone()].concat();
    Ok(ReportedPlan { steps: steps.collect(), tips, others })
}

/// A title goes into a message, so a `history` check that saw another one has said nothing of this one.
fn require_tested_titles(
    saved: &SavedReport,
    inputs: &Inputs<'_>,
    planned: &[Change],
) -> Result<()> {
    let checks = inputs.policy.config.all_checks();
    let reads_history = checks.iter().filter_map(Check::local).any(|check| check.table.history);
    if !reads_history {
        return Ok(());
    }
    for (then, now) in saved.pinned().iter().zip(planned) {
        if then.title.as_ref().zip(now.title.as_ref()).is_some_and(|(then, now)| then != now) {
            return Err(refusal(format!("the title of {} has changed", now.label())));
        }
    }
    Ok(())
}
