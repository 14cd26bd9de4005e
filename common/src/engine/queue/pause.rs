//! Pauses and resumes the queue. A pause is a branch on the remote, so every queue there sees it.

use crate::engine::{Inputs, Invocation, Selection, Source};
use crate::git::{NewCommit, PushResult, RefUpdate};
use crate::model::{CommitId, Conclude, Conclusion, Findings, PAUSE_BRANCH, WaitReason};
use crate::text::escape_controls;
use crate::{Error, Result};

const MAX_REASON_LENGTH: usize = 200;

/// What `--pause` or `--resume` did.
pub struct PauseResult {
    pub findings: Findings,
    pub was_paused: bool,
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
        let was_paused = move_branch(&inputs, reason)?;
        Ok(PauseResult { findings: inputs.publish(workspace, &[]), was_paused })
    })
}

/// Pauses the queue because the base may be red, and returns the error that says so.
pub(super) fn because_of(inputs: &Inputs<'_>, problem: &str) -> Error {
    let reason = format!("{:.MAX_REASON_LENGTH$}", escape_controls(problem));
    let state = match move_branch(inputs, Some(&reason)) {
        Ok(_) => "the queue has paused itself".to_owned(),
        Err(error) => format!("the queue could not pause itself, since {}", error.message),
    };
    let remedy = "see that the base passes, or repair it; then run `landgate queue --resume`";
    Error::landing(format!("{problem}; {state}"), remedy)
}

/// Makes the pause's branch give `reason`, or removes it. It tells whether the branch was there.
fn move_branch(inputs: &Inputs<'_>, reason: Option<&str>) -> Result<bool> {
    let listing = inputs.base.remote().map(|name| inputs.remotes.listing(name)).transpose()?;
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
    let from = refs.get(PAUSE_BRANCH).map(|id| CommitId(id.0));
    let to = reason.map(commit).transpose()?.map(|tip| tip.commit);
    if from != to
        && let PushResult::Failed(cause) =
            remote.push(scratch, &[RefUpdate { name: PAUSE_BRANCH, from, to }])?
    {
        return Err(Error::remote(
            format!("the branch `landgate-pause` was not changed: {cause}"),
            "let this account create, overwrite and delete that branch",
        ));
    }
    Ok(from.is_some())
}

/// Says that changes must wait, if the queue is paused.
pub(super) fn reason_to_wait(inputs: &Inputs<'_>) -> Result<Option<WaitReason>> {
    let Some(name) = inputs.base.remote() else { return Ok(None) };
    let listing = inputs.remotes.listing(name)?;
    let fetcher = inputs.remotes.fetcher;
    let Some(id) = listing.refs.get(PAUSE_BRANCH) else { return Ok(None) };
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
