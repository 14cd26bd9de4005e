//! Asks the forge who is behind a pull request, so that a stranger's code meets no token and no secret.

use super::{Changes, Inputs, Selection, VoteCounter, Workspace};
use crate::model::{Change, Pulls, Trust};
use crate::{ErrorKind, Result};

/// Pins the changes of a command that will run their code.
pub(super) fn changes_to_run(
    workspace: &Workspace<'_>,
    inputs: &Inputs<'_>,
    selection: &Selection,
) -> Result<Changes> {
    let mut changes = inputs.require_changes(workspace, selection)?;
    mark(workspace, inputs, &mut changes.list, changes.pulls.as_ref())?;
    Ok(changes)
}

/// Sets how far each pull request among `changes` is trusted. `known` holds what the forge has said of them.
///
/// A run without a token cannot ask, and has no token to lose. The queue has the same rule in its admission.
pub(super) fn mark(
    workspace: &Workspace<'_>,
    inputs: &Inputs<'_>,
    changes: &mut [Change],
    known: Option<&Pulls>,
) -> Result<()> {
    if changes.iter().all(|change| change.pull.is_none()) || !inputs.forge.holds_token()? {
        return Ok(());
    }
    let forge = inputs.forge.require_client()?;
    let config = &inputs.policy.config;
    let votes = VoteCounter::new(&*forge, &config.votes, inputs.merger, inputs.base.tip);
    for change in changes {
        let Some(number) = change.pull else { continue };
        let pull = match known.and_then(|pulls| pulls.get(&number)) {
            Some(pull) => pull.clone(),
            None => forge.pull(number)?,
        };
        let is_strangers = pull.branch.is_none() && !unless_refused(votes.is_writer(&pull.author))?;
        if is_strangers || config.has_ci_check() {
            let records = workspace.state.journal(&inputs.base.name).replay()?;
            let has_consent = records.is_allowed(change)
                || unless_refused(votes.is_approved_at(&pull, change.head))?;
            change.trust = Trust::of(is_strangers, has_consent);
        }
    }
    Ok(())
}

/// A token that cannot write may not ask who can. That must not keep the other changes from being measured.
fn unless_refused(answer: Result<bool>) -> Result<bool> {
    match answer {
        Err(error) if error.kind == ErrorKind::Forge => Ok(false),
        answer => answer,
    }
}
