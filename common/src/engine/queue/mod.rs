//! The merge queue: it admits changes, finds what passes, lands that, and tells the forge.
//!
//! Its rules are in `model/queue` and `model/machine`, and the modules here do their I/O. This one has the loop
//! that goes from one base to the next, through outages, new policies and damage to the state folder.

mod comment_cache;
mod driver;
mod fact_cache;
mod fact_finder;
mod finish;
mod from_report;
mod holds;
mod intake;
mod land;
mod listing;
mod notify_author;
mod obstacles;
mod on_forge;
mod order;
mod outcome;
mod past_landings;
mod pause;
mod recorder;
mod session;
mod setup;
mod submit;

use std::collections::VecDeque;

use self::land::Lander;
pub(super) use self::on_forge::ask_forge;
pub use self::outcome::QueueResult;
pub use self::pause::{PauseResult, set_pause};
pub use self::recorder::QueueListener;
use self::session::Session;
use self::setup::Setup;
pub use self::setup::{PageAddress, QueueRequest};
pub use self::submit::{BaseMove, SubmitRequest, SubmitResult, submit};
use super::trials::Suspects;
use super::{Inputs, Invocation, Selection, Workspace};
use crate::events::Note;
use crate::git::ScratchMode;
use crate::model::{EventKind, Resumption, StaleReason, Stop};
use crate::process::signals;
use crate::{Error, ErrorKind, Result};

/// A watcher keeps the logs and the verdicts of this many of its ended attempts.
const KEPT_ATTEMPTS: usize = 2;

/// Runs the queue until nothing is left to do. A watcher returns only the error that ended it: a signal, or a
/// mistake in the set-up that its first look has found.
pub fn queue(
    invocation: &Invocation<'_>,
    request: &QueueRequest,
    listener: &mut dyn QueueListener,
) -> Result<QueueResult> {
    let session = &mut Session::new(request.mode, listener);
    let suspects = &Suspects::default();
    let mut scratch = ScratchMode::Reuse;
    let mut workspace: Option<Workspace<'_>> = None;
    let mut ended_attempts = VecDeque::new();
    loop {
        let known_suspects = suspects.count();
        let opened = match workspace.take() {
            Some(workspace) => Ok(workspace),
            None => begin_attempt(invocation, request, scratch, &mut ended_attempts),
        };
        let stop = match opened {
            Ok(opened) => serve_base(workspace.insert(opened), request, suspects, session),
            Err(error) => Stop::Failed(error),
        };
        session.recovery.has_new_suspect = suspects.count() > known_suspects;

        let has_landed = session.plan.landed.is_some();
        let mut next = session.recovery.after(stop.clone(), request.mode, has_landed);
        match (&stop, &next) {
            (Stop::Stale(reason), Resumption::Again) if !request.mode.is_watching() => {
                invocation.observer.note(Note::PlanningAgain(reason));
            }
            (Stop::Failed(damage), Resumption::AgainInNewScratch) => {
                invocation.observer.note(Note::RebuildingScratch(damage));
            }
            (Stop::Worn, _) => suspects.forget_all(),
            _ => {}
        }
        if let (Stop::Failed(error), Some(workspace)) = (&stop, &workspace)
            && matches!(error.kind, ErrorKind::Remote | ErrorKind::Forge)
            && request.mode.lands()
        {
            session.recorder.open_likely(&workspace.state, request.check.source.base.as_deref());
        }
        if let Resumption::WaitOut { error, pause, needs_new_scratch } = next {
            session.recorder.set_trouble(Some(error));
            next = match signals::sleep(pause) {
                Err(interrupted) => Resumption::End(Some(interrupted)),
                Ok(()) if needs_new_scratch => Resumption::AgainInNewScratch,
                Ok(()) => Resumption::Again,
            };
        }
        if let Resumption::End(error) = next {
            let result = final_result(session, error);
            record_end(request, &result, session);
            if let Some(workspace) = workspace {
                workspace.record_outcome(&result);
            }
            return result;
        }
        if next == Resumption::AgainInNewScratch {
            if let Some(workspace) = workspace.take() {
                workspace.record_outcome(&match stop {
                    Stop::Failed(error) => Err(error),
                    _ => Ok(()),
                });
                ended_attempts.push_back(workspace.run.token.clone());
            }
            scratch = ScratchMode::Rebuild;
            session.work = 0;
        }
    }
}

/// Opens a workspace, and removes the oldest of a watcher's `ended` attempts, which are given by their tokens.
fn begin_attempt<'a>(
    invocation: &Invocation<'a>,
    request: &QueueRequest,
    scratch: ScratchMode,
    ended: &mut VecDeque<String>,
) -> Result<Workspace<'a>> {
    let workspace = Workspace::open(invocation, None, request.check.source.offline, scratch)?;
    if request.mode.is_watching() {
        for token in ended.drain(..ended.len().saturating_sub(KEPT_ATTEMPTS)) {
            if let Err(error) = workspace.state.forget_run(&token, &workspace.run) {
                workspace.observer.note(Note::NotPruned(&error));
            }
        }
    }
    Ok(workspace)
}

/// Pins the base and reads its policy, and works on that base until there is a reason to stop.
fn serve_base(
    workspace: &Workspace<'_>,
    request: &QueueRequest,
    suspects: &Suspects,
    session: &mut Session<'_>,
) -> Stop {
    // What has landed must be reported, whatever goes wrong afterwards.
    session.result.take_if(|result| result.landed.is_none());
    // Each new base is fetched into the scratch repository, which grows even in an idle queue.
    session.work += 1;
    let selection = &match &request.report {
        // What the report found landed comes along, since a killed run may have left it open.
        Some(saved) => Selection::of(saved.pinned().iter().chain(&saved.landed_earlier)),
        None => request.check.changes.clone(),
    };
    let inputs =
        &match Inputs::pin_even_if_policy_is_broken(workspace, &request.check.source, selection) {
            Ok(inputs) => inputs,
            Err(error) => return Stop::Failed(error),
        };
    inputs.publish(workspace, &[]);
    let setup = Setup { workspace, inputs, request, selection, suspects };
    match (serve(setup, session), &inputs.policy.error) {
        // The last policy that loaded may not even allow this run, which is not what the user must mend.
        (Stop::Failed(Error { kind: ErrorKind::Usage | ErrorKind::Config, .. }), Some(broken)) => {
            Stop::Failed(broken.clone())
        }
        (stop, _) => stop,
    }
}

fn serve(setup: Setup<'_>, session: &mut Session<'_>) -> Stop {
    let inputs = setup.inputs;
    let mut work = || -> Result<Stop, Stop> {
        let lander = &Lander::new(setup)?;
        session.recovery.has_token = inputs.forge.has_token()?;
        session.recorder.open(&setup.workspace.state, &inputs.base.name)?;
        session.intake.facts.start_over(inputs.policy.summary().digest);
        record_base(setup, session)?;
        match &setup.request.report {
            Some(saved) => from_report::follow(setup, saved, lander, session),
            None => driver::drive(setup, lander, session),
        }
    };
    work().unwrap_or_else(|stop| stop)
}

/// Records where the base is, and what it has lost if it did not get there by moving forwards.
fn record_base(setup: Setup<'_>, session: &mut Session<'_>) -> Result<(), Stop> {
    let inputs = setup.inputs;
    let commit = inputs.base.tip.commit;
    let records = session.recorder.records();
    // Offline, the base is only the clone's last sight of it.
    if records.base == Some(commit) || (inputs.remotes.offline && inputs.base.remote().is_some()) {
        return Ok(());
    }
    let dropped = past_landings::dropped_commits(inputs, records)?;
    if dropped.is_empty() {
        // A preview starts no journal, but what it has seen may be what a force-push drops.
        if setup.mode().lands() || records.base.is_some() {
            session.recorder.record_for_all(EventKind::BaseMoved { commit })?;
        }
        return Ok(());
    }
    // Another queue may have landed something, and recorded that, since the base was pinned.
    if inputs.tip_now(commit)? != Some(commit) {
        return Err(Stop::Stale(StaleReason::BaseMoved));
    }
    Ok(session.recorder.record_for_all(EventKind::BaseRewritten { commit, dropped })?)
}

fn record_end(request: &QueueRequest, result: &Result<QueueResult>, session: &mut Session<'_>) {
    if request.mode.is_watching() {
        // Without this on record, it only seems to have died.
        _ = session.recorder.record_as_watcher(EventKind::Stopped);
        return;
    }
    let error = result.as_ref().map_or_else(Some, |result| result.failure.as_ref());
    // Somebody reads the answer of a run that names its changes. One that cron starts may fail unseen for weeks.
    let is_unattended = request.named().is_none();
    let is_of_queue = |error: &Error| {
        is_unattended
            && !matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Usage | ErrorKind::Change)
    };
    if request.mode.lands() && error.is_none_or(is_of_queue) {
        session.recorder.end_single_run(error);
    }
}

fn final_result(session: &mut Session<'_>, error: Option<Error>) -> Result<QueueResult> {
    match (session.result.take(), error) {
        (Some(result), None) => Ok(result),
        (Some(result), Some(error)) => Ok(QueueResult { failure: Some(error), ..result }),
        (None, Some(error)) => Err(error),
        (None, None) => unreachable!("work that is done leaves a result"),
    }
}
