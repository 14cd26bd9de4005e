//! Takes its plan from the report of another job. That job may have run a fork's code, so only its verdicts
//! are believed: the trees are built again, and admission is decided here.

use super::intake::Look;
use super::land::{Lander, LandingFailure, PassedPlan};
use super::notify_author::Pages;
use super::outcome::QueueResult;
use super::session::Session;
use super::setup::Setup;
use crate::engine::trust::{self, refusal};
use crate::engine::{EarlierSteps, OnConflict, PlanMerger, SavedReport, Selection};
use crate::model::machine::Priority;
use crate::model::{
    Base, Change, ChangeName, ChangeStatus, Conditions, QueueEntry, Stop, Tip, WaitReason,
};
use crate::{Error, Result};

/// Takes the plan of `saved`, and lands it if asked. It cannot plan again, since it runs no check.
pub(super) fn follow(
    setup: Setup<'_>,
    saved: &SavedReport,
    lander: &Lander<'_>,
    session: &mut Session<'_>,
) -> Result<Stop, Stop> {
    let Setup { workspace, inputs, request, .. } = setup;
    if let Some(error) = &inputs.policy.error {
        return Err(error.clone().into());
    }
    workspace.resolutions.borrow(&saved.resolutions);
    let overriding = trust::overriding_flag(inputs, &request.check.source, &request.check.checks)?;
    let mut base = inputs.base.clone();
    let mut listing = session.intake.list(setup, &base)?;
    if let Some(names) = request.named() {
        match_names(saved, names, &mut listing.changes)?;
    }
    inputs.publish(workspace, &listing.changes);
    let look = session.intake.admit(setup, &base, listing, &mut session.recorder)?;
    let conditions = Conditions { policy: saved.policy.clone(), ..inputs.conditions() };

    // The changes that have landed already, or are held back, come along so that the forge hears of them.
    let mut others = look.admission.excluded.clone();
    others.retain(|entry| entry.status.commit().is_some());
    let plan = passed_plan(setup, saved, &look)?;
    if plan.is_some() || saved.changes.is_empty() {
        others.extend(saved.held.clone());
    }
    let mut steps = plan.as_ref().map(PassedPlan::entries).unwrap_or_default();

    let mut failure = None;
    if setup.mode().lands() {
        let waiting = steps.iter().map(|it| QueueEntry::waits(&it.change, WaitReason::InLine));
        session.recorder.decide(waiting.chain(others.clone()))?;
        if let Some(plan) = &plan {
            plan.ask_for_consent(setup, &mut session.intake.facts)?;
            let result = lander.land(plan, &conditions, session);
            base.tip = result.tip;
            let kept = match &result.failure {
                _ if result.landed > 0 => result.landed,
                Some(LandingFailure::LeftOut(id)) => {
                    steps.iter().take_while(|step| step.id() != id).count()
                }
                _ => steps.len(),
            };
            let records = session.recorder.records();
            for QueueEntry { change, .. } in steps.split_off(kept) {
                others
                    .extend(records.status(&change).map(|it| QueueEntry::new(&change, it.clone())));
            }
            failure = result.failure.map(|why| error_for(why, result.landed));
        }
        let changes = steps.iter().chain(&others).map(|entry| entry.change.clone()).collect();
        failure = failure.or(tell_forge(setup, &base, changes, look, session).err());
    }
    if session.plan.steps.is_empty() {
        session.plan.steps = steps;
    }
    let result = session.plan.result(conditions, others, Vec::new());
    session.result = Some(QueueResult {
        findings: workspace.publish(result.findings),
        effort: None,
        overrides_policy: overriding.is_some(),
        failure,
        ..result
    });
    Ok(Stop::Done)
}

/// Words the failure of a landing, of which this many steps have `landed`.
fn error_for(failure: LandingFailure, landed: usize) -> Error {
    match failure {
        LandingFailure::Stale(reason) => {
            let what = if landed > 0 { "nothing more" } else { "nothing" };
            let message = format!("{what} has landed: {reason} since the plan was tested");
            Error::landing(message, "measure again, and land that report")
        }
        LandingFailure::PushRefused { error, .. } | LandingFailure::Failed(error) => error,
        LandingFailure::LeftOut(id) => Error::landing(
            format!("{} cannot be merged as it is", id.label()),
            "do what its comment says, or measure again without it",
        ),
    }
}

/// Tells the forge of `changes`, and of the other pull requests that wait, of which a report says nothing sure.
fn tell_forge(
    setup: Setup<'_>,
    base: &Base,
    mut changes: Vec<Change>,
    look: Look,
    session: &mut Session<'_>,
) -> Result<()> {
    let Session { intake, recorder, notifier, .. } = session;
    let mut pulls = look.pulls;
    if setup.lists_pulls() && setup.inputs.forge.location()?.is_some() {
        let all = Setup { selection: &Selection::Default, ..setup };
        let now = intake.admit(all, base, intake.list(all, base)?, recorder)?;
        let mut excluded = now.admission.excluded;
        excluded.retain(|entry| changes.iter().all(|change| change.id != *entry.id()));
        changes.extend(excluded.iter().map(|entry| entry.change.clone()));
        recorder.decide(excluded)?;
        pulls.extend(now.pulls);
    }
    let news = recorder.take_news();
    let pages = Pages {
        setup,
        base: base.tip.commit,
        records: recorder.records(),
        listed: &changes,
        pulls: &pulls,
        line: Vec::new(),
        is_last: true,
    };
    notifier.notify(&news, &pages, &mut intake.comments)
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

/// Returns the report's plan, if all of it is admitted and has passed. There is none if it has all landed.
fn passed_plan(setup: Setup<'_>, saved: &SavedReport, look: &Look) -> Result<Option<PassedPlan>> {
    let inputs = setup.inputs;
    let planned = &look.changes[..saved.changes.len().min(look.changes.len())];
    let mut landed = 0;
    for entry in look.admission.excluded.iter().filter(|entry| planned.contains(&entry.change)) {
        let reason = match &entry.status {
            ChangeStatus::LandedEarlier(_) => {
                landed += 1;
                continue;
            }
            ChangeStatus::Waits(reason) => reason.to_string(),
            _ => "it does not merge into the base".to_owned(),
        };
        return Err(refusal(format!("its plan holds {}, but {reason}", entry.id().label())));
    }
    if landed > 0 && landed == planned.len() {
        return Ok(None);
    }

    let mut admitted = look.admission.admitted.clone();
    admitted.retain(|it| planned.iter().any(|change| change.id == it.change.id));
    let untrusted = admitted.iter().filter(|it| it.priority == Priority::WithoutSecrets).count();
    if untrusted > 0 && untrusted < admitted.len() {
        return Err(refusal(
            "its plan mixes changes that get the secrets with one from a fork that does not".into(),
        ));
    }
    require_tested_titles(setup, saved, planned)?;
    let merger = PlanMerger::new(inputs.merger, EarlierSteps::CountAsMerged);
    let candidates = merger.merge_all(inputs.base.tip, planned, OnConflict::Stop)?.candidates;
    let tips: Vec<Tip> = candidates.iter().map(|candidate| candidate.tip).collect();
    let unchecked = if setup.tests_every_step() { 0 } else { tips.len().saturating_sub(1) };
    let trees: Vec<_> = tips[unchecked..].iter().map(|tip| tip.tree).collect();
    let passes = trust::require_passes(saved, inputs, planned, &trees, true).map_err(|error| {
        if !look.admission.admitted.iter().any(|it| it.may_mend_policy) {
            return error;
        }
        let instead = "a repair that only its own policy can pass must land without --report";
        Error { remedy: format!("{}; {instead}", error.remedy), ..error }
    })?;
    if tips.len() < saved.changes.len() || landed > 0 {
        return Err(refusal("its plan conflicts, or has landed in part".into()));
    }
    if tips.is_empty() {
        return Ok(None);
    }

    let mut plan = PassedPlan::on(inputs.base.clone());
    let checks = vec![None; unchecked].into_iter().chain(passes.into_iter().map(Some));
    for ((change, step), checks) in planned.iter().zip(&candidates).zip(checks) {
        let admitted = look.admission.admitted.iter().find(|it| it.change.id == change.id);
        plan.add(admitted.expect("no change of the plan is excluded").clone(), step, checks);
    }
    Ok(Some(plan))
}

/// A title goes into a message, so a `history` check that saw another one has said nothing of this one.
fn require_tested_titles(setup: Setup<'_>, saved: &SavedReport, planned: &[Change]) -> Result<()> {
    if !setup.is_text_tested() {
        return Ok(());
    }
    for (then, now) in saved.pinned().iter().zip(planned) {
        if then.title.as_ref().zip(now.title.as_ref()).is_some_and(|(then, now)| then != now) {
            return Err(refusal(format!("the title of {} has changed", now.label())));
        }
    }
    Ok(())
}
