//! Where a run works.

use std::path::Path;
use std::sync::Arc;

use super::remotes::{Contacts, Remotes};
use crate::git::{self, Fetcher, Scratch, Upkeep, UserRepo};
use crate::model::asked::Asked;
use crate::store::{Run, State};
use crate::{Error, ErrorKind, Observer, Result};

/// The user's repository, and the place where this run may write.
pub struct Workplace<'a> {
    pub user: UserRepo,
    pub state: State,
    pub scratch: Scratch,
    /// Shared with whoever records its outcome.
    pub run: Arc<Run>,
    pub git_version: String,
    pub observer: &'a dyn Observer,
}

impl<'a> Workplace<'a> {
    /// Finds the repository from `folder`, or from here, and sweeps up after killed runs.
    pub fn open(
        folder: Option<&Path>,
        asked: &Asked,
        offline: bool,
        upkeep: Upkeep,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let git_version = git::require_supported_git()?;
        let user = UserRepo::discover(folder)?;
        let state = State::locate(&user.common_dir)?;
        Self::at(user, state, git_version, asked, offline, upkeep, observer)
    }

    pub(super) fn at(
        user: UserRepo,
        state: State,
        git_version: String,
        asked: &Asked,
        offline: bool,
        upkeep: Upkeep,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        if user.contains(&state.root) {
            return Err(Error::new(
                ErrorKind::State,
                format!(
                    "the state folder {} is inside the repository, where checks would see your files",
                    state.root.display()
                ),
                "set LANDGATE_STATE_DIR to a folder outside it",
            ));
        }
        let run = Arc::new(state.begin_run(asked)?);
        state.sweep_slots()?;
        if let Err(error) = state.prune(&run) {
            observer.note(format!("old logs and verdicts were not pruned: {error}"));
        }
        let mut scratch = Scratch::open(&state.scratch(), &user, upkeep)?;
        if offline {
            scratch.go_offline();
        }
        let place = Self { user, state, scratch, run, git_version, observer };
        place.fetcher().sweep(|token| place.state.is_live(token))?;
        Ok(place)
    }

    pub(super) fn fetcher(&self) -> Fetcher<'_> {
        Fetcher { scratch: &self.scratch, token: &self.run.token, observer: self.observer }
    }

    pub(super) fn remotes<'s>(&'s self, contacts: &'s Contacts) -> Remotes<'s> {
        Remotes { user: &self.user, fetcher: self.fetcher(), contacts }
    }
}
