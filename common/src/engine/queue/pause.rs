//! Pauses and resumes the queue. A pause is a branch on the base's remote, so every queue there sees it. That of a
//! local base is a file in the state folder.
//!
//! A command with `--base` pauses that base alone, and one without pauses all.

use std::time::{Duration, UNIX_EPOCH};

use bstr::ByteSlice;

use super::setup::Setup;
use crate::engine::{Inputs, Invocation, Selection, Source, Workspace};
use crate::events::Note;
use crate::git::{Commit, Committer, NewCommit, PushResult, RefUpdate, split_identity};
use crate::model::{
    BASE_PAUSE_PREFIX, CommitId, Conclude, Conclusion, EventKind, Findings, PAUSE_BRANCH, Pause,
    QueueEvent,
};
use crate::retry::{unix_millis, unix_time};
use crate::text::{escape_controls, short_ref};
use crate::{Error, Result};

/// This line ends the message of a pause that the queue has made itself.
const BY_QUEUE: &str = "Landgate-Paused-By: queue";
/// A pause has this author if git does not know who the user is.
const NOBODY: &str = "unknown";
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
        let message = reason.map(|reason| format!("{}\n", reason.trim()));
        let mut was_paused = store(workspace, &inputs, &branch_to_set(&inputs)?, message)?;
        let mut is_still_paused = false;
        if reason.is_none() && inputs.is_base_named {
            is_still_paused = load(workspace, &inputs, PAUSE_BRANCH)?.is_some();
        } else if reason.is_none() {
            was_paused |= store(workspace, &inputs, &own_branch(&inputs)?, None)?;
        }
        if let Err(error) = tell_journal(workspace, &inputs) {
            workspace.observer.note(Note::OutcomeNotRecorded(&error));
        }
        Ok(PauseResult { findings: inputs.publish(workspace, &[]), was_paused, is_still_paused })
    })
}

/// A queue records the pause at its next look. Where none is running, `status` should show it all the same.
fn tell_journal(workspace: &Workspace<'_>, inputs: &Inputs<'_>) -> Result<()> {
    inputs.remotes.forget_listings();
    let pause = current(workspace, inputs)?;
    let mut journal = workspace.state.journal(&inputs.base.name);
    let records = journal.replay()?;
    if records.base.is_none() || records.activity.pause == pause {
        return Ok(());
    }
    let kind = pause.map_or(EventKind::Resumed, EventKind::Paused);
    journal.append(&[QueueEvent { time: unix_millis(), kind }], &records)
}

/// Pauses the queue because the base may be red, and returns the error that says so.
pub(super) fn because_of(Setup { workspace, inputs, .. }: Setup<'_>, problem: &str) -> Error {
    let message = Some(format!("{:.MAX_REASON_LENGTH$}\n\n{BY_QUEUE}\n", escape_controls(problem)));
    let state = match branch_to_set(inputs).and_then(|it| store(workspace, inputs, &it, message)) {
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

/// Gives the pause with this branch's full `name` a commit `message`, or ends it. It tells whether there was one.
fn store(
    workspace: &Workspace<'_>,
    inputs: &Inputs<'_>,
    name: &str,
    message: Option<String>,
) -> Result<bool> {
    // The commit has no files, so that no CI runs for the branch.
    let scratch = inputs.merger.scratch();
    let commit = |message: String| {
        let user = Committer::author(&workspace.user, scratch);
        let (name, email) = match user.as_ref().and_then(|it| split_identity(it)) {
            Some((name, email, _)) => (name.to_str_lossy(), email.to_str_lossy()),
            None => (NOBODY.into(), "".into()),
        };
        let author = format!("{name} <{email}> {} +0000", unix_time().as_secs());
        let empty = NewCommit::new(scratch.edit(None, [])?, &[]);
        let author = Some(author.as_bytes());
        scratch.write_commit(NewCommit { message: message.as_bytes(), author, ..empty })
    };
    let to = message.map(commit).transpose()?.map(|tip| tip.commit);

    let Some(remote) = inputs.base.remote() else {
        let was_paused = workspace.state.pause(name).is_some();
        let pause = to.map(|id| scratch.commit(id)).transpose()?.map(|it| described_by(&it));
        workspace.state.set_pause(name, pause.as_ref())?;
        return Ok(was_paused);
    };
    let listing = inputs.remotes.listing(remote)?;
    let Some(remote) = &listing.remote else {
        let cause = "a pause is a branch on the base's remote, which --offline rules out";
        return Err(Error::usage(cause, "run without --offline"));
    };
    let from = listing.refs.get(name).map(|id| CommitId(id.0));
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

/// The pause that holds for the base, if there is one.
pub(super) fn current(workspace: &Workspace<'_>, inputs: &Inputs<'_>) -> Result<Option<Pause>> {
    match (load(workspace, inputs, PAUSE_BRANCH)?, own_branch(inputs)) {
        (None, Ok(own)) => load(workspace, inputs, &own),
        (of_all, _) => Ok(of_all),
    }
}

fn load(workspace: &Workspace<'_>, inputs: &Inputs<'_>, branch: &str) -> Result<Option<Pause>> {
    let Some(name) = inputs.base.remote() else { return Ok(workspace.state.pause(branch)) };
    let listing = inputs.remotes.listing(name)?;
    let fetcher = inputs.remotes.fetcher;
    let Some(id) = listing.refs.get(branch) else { return Ok(None) };
    if let Some(remote) = &listing.remote {
        fetcher.fetch(remote, &[id])?;
    }
    // A branch that was made by hand is at some commit of the project, which says nothing of the pause.
    let commit = fetcher.scratch.commit(CommitId(id.0))?;
    if commit.tree != fetcher.scratch.edit(None, [])? {
        return Ok(Some(Pause::default()));
    }
    Ok(Some(described_by(&commit)))
}

fn described_by(commit: &Commit) -> Pause {
    let message = commit.message.to_string();
    let mut pause = Pause {
        reason: message.lines().next().map(|it| format!("{it:.MAX_REASON_LENGTH$}")),
        by_queue: message.lines().skip(1).any(|line| line == BY_QUEUE),
        ..Pause::default()
    };
    // Release 0.1.0 wrote every pause under one name, and with one date.
    if let Some((name, _, date)) = split_identity(&commit.author).filter(|it| it.0 != b"landgate") {
        pause.by = (name != NOBODY.as_bytes()).then(|| format!("{:.100}", name.to_str_lossy()));
        let seconds = date.fields().next().and_then(|it| it.to_str().ok()?.parse::<u32>().ok());
        let time = seconds.map(|it| UNIX_EPOCH + Duration::from_secs(it.into()));
        pause.since = time.map(|it| humantime::format_rfc3339_seconds(it).to_string());
    }
    pause
}

impl Conclude for PauseResult {
    fn conclusion(&self) -> Conclusion {
        Conclusion::Pass
    }
}
