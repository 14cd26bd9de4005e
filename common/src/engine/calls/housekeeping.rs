//! `init` and `clean`. They measure nothing, so they are no attempts and leave no record.

use std::path::PathBuf;

use crate::config::FILE_NAME;
use crate::engine::Invocation;
use crate::events::Stage;
use crate::git::UserRepo;
use crate::starter::{self, FirstPolicy};
use crate::store::{Cleaned, State};
use crate::{Error, Result};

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

/// Frees this repository's state, or with `all` that of every repository.
pub fn clean(invocation: &Invocation<'_>, all: bool) -> Result<CleanResult> {
    let states = if all { State::all()? } else { vec![state_of(invocation)?] };
    invocation.observer.stage(Stage::Cleaning, 0);
    let cleaned = states.iter().map(State::clean).collect::<Result<_>>()?;
    Ok(CleanResult { home: State::home()?, cleaned })
}

pub(super) fn state_of(invocation: &Invocation<'_>) -> Result<State> {
    State::locate(&UserRepo::discover(invocation.folder)?.common_dir)
}
