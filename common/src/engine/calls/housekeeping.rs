//! `init`, `status` and `clean`. They measure nothing, so they are no attempts and leave no record.

use std::path::PathBuf;

use crate::config::FILE_NAME;
use crate::engine::Invocation;
use crate::events::Stage;
use crate::git::UserRepo;
use crate::model::FlakyCheck;
use crate::starter::{self, FirstPolicy};
use crate::store::{AttemptState, AttemptStatus, Cleaned, State};
use crate::{Error, Result};

/// The attempts in one repository's state folder.
pub struct StatusResult {
    pub folder: PathBuf,
    /// How many are on record, listed or not.
    pub total: usize,
    /// The attempts that are listed, newest first.
    pub attempts: Vec<AttemptStatus>,
    pub flaky: Vec<FlakyCheck>,
}

/// What was freed.
pub struct CleanResult {
    /// The folder that holds the state of every repository.
    pub home: PathBuf,
    pub cleaned: Vec<Cleaned>,
}

/// Writes a first policy for the project in the work tree.
pub fn init(invocation: &Invocation<'_>) -> Result<FirstPolicy> {
    let user = UserRepo::discover(invocation.folder)?;
    if user.jj.as_ref().is_some_and(|jj| !jj.is_known_to_git()) {
        let cause = "git does not know which files this jj workspace tracks";
        return Err(Error::repository(cause, "run `landgate init` in the main workspace"));
    }
    let root = user.work_tree.as_deref().ok_or_else(|| {
        let message = format!("there is no work tree here to write {FILE_NAME} in");
        Error::repository(message, "run `landgate init` in a checkout")
    })?;
    starter::write(root, &user.tracked_files()?)
}

/// Lists all running attempts, and the newest `limit` of those that have ended.
pub fn status(invocation: &Invocation<'_>, limit: usize) -> Result<StatusResult> {
    let state = state_of(invocation)?;
    let mut attempts = state.attempts();
    let total = attempts.len();
    let mut room = 0..limit;
    attempts.retain(|attempt| attempt.state == AttemptState::Running || room.next().is_some());
    Ok(StatusResult {
        flaky: state.flakiness().flaky_checks(),
        folder: state.root,
        total,
        attempts,
    })
}

/// Frees this repository's state, or with `all` that of every repository.
pub fn clean(invocation: &Invocation<'_>, all: bool) -> Result<CleanResult> {
    let states = if all { State::all()? } else { vec![state_of(invocation)?] };
    invocation.observer.stage(Stage::Cleaning, 0);
    let cleaned = states.iter().map(State::clean).collect::<Result<_>>()?;
    Ok(CleanResult { home: State::home()?, cleaned })
}

fn state_of(invocation: &Invocation<'_>) -> Result<State> {
    State::locate(&UserRepo::discover(invocation.folder)?.common_dir)
}
