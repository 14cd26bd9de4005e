//! Makes holds, lifts them, and takes in those from elsewhere. `model::Hold` says how long one lasts.

use super::recorder::Recorder;
use super::setup::Setup;
use crate::config::FILE_NAME;
use crate::model::{
    Change, ChangeId, ChangeName, ChangeStatus, EventKind, Hold, HoldCause, QueueEntry, Verdict,
};
use crate::retry::unix_millis;
use crate::{Error, Result};

const RESOLVER_ADVICE: &str = "resolve it by hand; or, if the command has been mended, give the change to `landgate queue --retry`";
const POLICY_EDIT_REMEDY: &str = "the change edits `landgate.toml`, but is also judged by that file as the base has it. If it moves what those checks run, split it in two: first add the new files and edit the policy, and then remove the old ones";

/// Holds `change` back. Only a failure on the real base is kept for later runs: what else keeps a change out
/// takes no more than a merge to find again.
pub(super) fn hold(
    setup: Setup<'_>,
    recorder: &mut Recorder<'_>,
    change: &Change,
    mut cause: HoldCause,
    with: Option<Vec<ChangeId>>,
) -> Result<()> {
    if let HoldCause::Conflict(conflict) = &mut cause
        && conflict.resolver.is_some()
    {
        conflict.advice.push(RESOLVER_ADVICE.to_owned());
    }
    let (tree, mut checks) = match cause {
        HoldCause::Checks { tree, checks } if setup.mode().lands() => (tree, checks),
        cause => {
            return recorder.decide([QueueEntry::new(change, ChangeStatus::Held { cause, with })]);
        }
    };
    let policy_in = |tree| setup.workspace.scratch.entry_at(tree, FILE_NAME.into());
    if policy_in(tree)? != policy_in(setup.inputs.base.tip.tree)? {
        let of_base = setup.inputs.policy.config.all_checks();
        for check in checks.iter_mut().filter(|check| check.verdict != Verdict::Pass) {
            if of_base.iter().any(|it| it.name() == check.name) {
                check.remedy = Some(POLICY_EDIT_REMEDY.to_owned());
            }
        }
    }
    let state = &setup.workspace.state;
    state.hold_folder(&setup.inputs.base.name, &change.id).keep_logs(&mut checks)?;
    let earlier = recorder.records().hold(&change.id);
    let rules = &setup.hold_rules();
    let hold = Hold::new(change, (tree, checks), earlier, rules, &state.flakiness(), unix_millis());
    recorder.record([EventKind::Held { change: change.clone(), hold: Hold { with, ..hold } }])
}

/// Records what `change` fails or conflicts with, unless it has been let in since it was held back.
pub(super) fn name_partners(
    recorder: &mut Recorder<'_>,
    change: &Change,
    partners: Vec<ChangeId>,
) -> Result<()> {
    // Another process may have lifted the hold, which this event must not undo.
    recorder.catch_up()?;
    recorder.record(recorder.records().with_partners(change, partners))
}

/// Moves into the journal the holds that release 0.1.0 has left in the state folder for any of `changes`.
pub(super) fn migrate(
    setup: Setup<'_>,
    recorder: &mut Recorder<'_>,
    changes: &[Change],
) -> Result<()> {
    for change in changes {
        if recorder.records().get(&change.id).is_some() {
            continue;
        }
        setup.workspace.state.hold_folder(&setup.inputs.base.name, &change.id).migrate(|hold| {
            let change = Change { head: hold.head, ..change.clone() };
            recorder.record_for_all(EventKind::Held { change, hold })
        })?;
    }
    Ok(())
}

/// Takes in a hold that the forge shows, unless a later one is on record.
pub(super) fn learn(
    setup: Setup<'_>,
    recorder: &mut Recorder<'_>,
    change: &Change,
    shown: Hold,
) -> Result<()> {
    let is_news = recorder.records().hold(&change.id).is_none_or(|known| shown.supersedes(known));
    if !is_news || shown.head != change.head || !shown.is_under(&setup.hold_rules()) {
        return Ok(());
    }
    recorder.record([EventKind::Held { change: change.clone(), hold: shown.brief() }])
}

/// Whether the command line lets `change` in again. In a preview only `--retry` does.
pub(super) fn is_let_in(setup: Setup<'_>, change: &Change) -> bool {
    let request = setup.request;
    let is_among = |names: &[ChangeName]| names.iter().any(|name| name.id() == change.id);
    let is_named = is_among(&request.first) || request.named().is_some_and(is_among);
    is_among(&request.retry) || (is_named && setup.mode().lands())
}

/// Does what the command line asks for `changes`: it lets them in again, and gives them consent.
pub(super) fn heed_command_line(
    setup: Setup<'_>,
    recorder: &mut Recorder<'_>,
    changes: &[Change],
) -> Result<()> {
    let request = setup.request;
    for name in request.first.iter().chain(&request.retry).chain(&request.allow) {
        let label = name.id().label();
        let Some(change) = changes.iter().find(|change| change.id == name.id()) else {
            return Err(Error::change(
                format!("{label} is not among the queue's changes"),
                "give --first, --retry and --allow a change as `landgate queue` lists it, such as 12 or origin/land/x",
            ));
        };
        if !name.matches_pin(change.head) {
            return Err(Error::change(
                format!(
                    "{label} is at {}, which is not the head that was named",
                    change.head.short()
                ),
                "look at what was pushed, and pin the head that you mean",
            ));
        }
    }

    let has_dropped = !recorder.records().dropped().is_empty();
    for change in changes {
        if request.allow.iter().any(|name| name.id() == change.id) {
            recorder.record_for_all(EventKind::Allowed { change: change.clone() })?;
        }
        let hold = recorder.records().hold(&change.id);
        let hold = hold.filter(|hold| hold.head == change.head && !hold.is_lifted).cloned();
        let is_unresolved =
            recorder.records().status(change).is_some_and(ChangeStatus::is_held_by_resolver);
        let is_retried =
            is_let_in(setup, change) && (hold.is_some() || has_dropped || is_unresolved);
        if is_retried || (is_unresolved && request.check.checks.rerun) {
            recorder.record_for_all(EventKind::Retried { change: change.clone() })?;
        } else if let Some(hold) = hold
            && measures_all_again(setup)
        {
            let hold = Hold { is_lifted: true, ..hold };
            recorder.record([EventKind::Held { change: change.clone(), hold }])?;
        }
    }
    Ok(())
}

/// Whether no earlier run's hold is heeded. Nobody has said what a `-- COMMAND` depends on.
pub(super) fn measures_all_again(setup: Setup<'_>) -> bool {
    let options = &setup.request.check.checks;
    options.rerun || (options.command.is_some() && !setup.mode().is_watching())
}
