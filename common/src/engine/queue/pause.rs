//! Pauses and resumes the queue. A pause is a branch on the remote, so every queue there sees it.
//!
//! A command with `--base` pauses that base alone, and one without pauses all.

use crate::engine::{Inputs, Invocation, Selection, Source};
use crate::git::{NewCommit, PushResult, RefUpdate};
use crate::model::{
    BASE_PAUSE_PREFIX, CommitId, Conclude, Conclusion, Findings, PAUSE_BRANCH, WaitReason,
};
use crate::text::{escape_controls, short_ref};
use crate::{Error, Result};

const MAX_REASON_LENGTH: usize = 200;

/// What `--pause` or `--resume` did.
pub struct PauseResult {
    pub findings: Findings,
    pub was_paused: bool,
    /// One base was resumed, but all are paused.
    pub is_still_paused: bool,
}

/// Pauses the queue for `reason`, or with `None` resumes it.
pub fn set_pause(
    invocation: &Invocation<'_>,
    source: &Source,
    reason: Option<&str>,
) -> Result<PauseResult> {
    if reason.is_some_and(|it| {
        it.trim().is_empty() || it.chars().count() > MAX_REASON_LENGTH || it.contains('\n')
    }) {
        let cause =
            format!("the reason must be one line of at most {MAX_REASON_LENGTH} characters");
        return Err(Error::usage(cause, "say it briefly, as in --pause 'release 2.1'"));
    }
    invocation.attempt(source.offline, |workspace| {
        let inputs = Inputs::open(workspace, source, &Selection::Branches)?;
        let mut was_paused = move_branch(&inputs, &branch_to_set(&inputs)?, reason)?;
        let mut is_still_paused = false;
        if reason.is_none() && inputs.is_base_named {
            is_still_paused = pause_by(&inputs, PAUSE_BRANCH)?.is_some();
        } else if reason.is_none() {
            was_paused |= move_branch(&inputs, &own_branch(&inputs)?, None)?;
        }
        Ok(PauseResult { findings: inputs.publish(workspace, &[]), was_paused, is_still_paused })
    })
}

/// Pauses the queue because the base may be red, and returns the error that says so.
pub(super) fn because_of(inputs: &Inputs<'_>, problem: &str) -> Error {
    let reason = format!("{:.MAX_REASON_LENGTH$}", escape_controls(problem));
    let state = match branch_to_set(inputs).and_then(|it| move_branch(inputs, &it, Some(&reason))) {
        Ok(_) => "the queue has paused itself".to_owned(),
        Err(error) => format!("the queue could not pause itself, since {}", error.message),
    };
    let base = format!(" --base {}", short_ref(&inputs.base.name));
    let remedy = format!(
        "see that the base passes, or repair it; then run `landgate queue --resume{}`",
        if inputs.is_base_named { &base } else { "" }
    );
    Error::landing(format!("{problem}; {state}"), remedy)
}

/// The full name of the branch that pauses only this base.
fn own_branch(inputs: &Inputs<'_>) -> Result<String> {
    Ok(format!("{BASE_PAUSE_PREFIX}{}", inputs.base.branch_name()?))
}

fn branch_to_set(inputs: &Inputs<'_>) -> Result<String> {
    if inputs.is_base_named { own_branch(inputs) } else { Ok(PAUSE_BRANCH.to_owned()) }
}

/// Makes the branch with this full `name` give `reason`, or removes it. It tells whether the branch was there.
fn move_branch(inputs: &Inputs<'_>, name: &str, reason: Option<&str>) -> Result<bool> {
    let listing = inputs.base.remote().map(|remote| inputs.remotes.listing(remote)).transpose()?;
    let Some((remote, refs)) =
        listing.as_ref().and_then(|it| Some((it.remote.as_ref()?, &it.refs)))
    else {
        return Err(Error::usage(
            "a pause is a branch on the base's remote, and this run has no remote",
            "add a remote, give --base its branch, such as origin/main, and do not use --offline",
        ));
    };
    // The commit has no files, so that no CI runs for the branch.
    let scratch = inputs.merger.scratch();
    let commit = |reason: &str| {
        let message = format!("{}\n", reason.trim());
        let empty = NewCommit::new(scratch.edit(None, [])?, &[]);
        scratch.write_commit(NewCommit { message: message.as_bytes(), ..empty })
    };
    let from = refs.get(name).map(|id| CommitId(id.0));
    let to = reason.map(commit).transpose()?.map(|tip| tip.commit);
    if from != to
        && let PushResult::Failed(cause) = remote.push(scratch, &[RefUpdate { name, from, to }])?
    {
        return Err(Error::remote(
            format!("the branch `{}` was not changed: {cause}", short_ref(name)),
            "let this account create, overwrite and delete that branch",
        ));
    }
    Ok(from.is_some())
}

/// Says that changes must wait, if the queue is paused.
pub(super) fn reason_to_wait(inputs: &Inputs<'_>) -> Result<Option<WaitReason>> {
    match (pause_by(inputs, PAUSE_BRANCH)?, own_branch(inputs)) {
        (None, Ok(own)) => pause_by(inputs, &own),
        (of_all, _) => Ok(of_all),
    }
}

fn pause_by(inputs: &Inputs<'_>, branch: &str) -> Result<Option<WaitReason>> {
    let Some(name) = inputs.base.remote() else { return Ok(None) };
    let listing = inputs.remotes.listing(name)?;
    let fetcher = inputs.remotes.fetcher;
    let Some(id) = listing.refs.get(branch) else { return Ok(None) };
    if let Some(remote) = &listing.remote {
        fetcher.fetch(remote, &[id])?;
    }
    // A branch that was made by hand is at some commit of the project, whose message is no reason.
    let no_files = fetcher.scratch.edit(None, [])?;
    let commit = Some(fetcher.scratch.commit(CommitId(id.0))?).filter(|it| it.tree == no_files);
    let subject = commit.and_then(|it| Some(it.message.to_string().lines().next()?.to_owned()));
    Ok(Some(WaitReason::Paused(subject.map(|it| format!("{it:.MAX_REASON_LENGTH$}")))))
}

impl Conclude for PauseResult {
    fn conclusion(&self) -> Conclusion {
        Conclusion::Pass
    }
}
