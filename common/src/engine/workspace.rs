//! The start and the end of a run: it finds the repository, opens the state folder, and records how
//! the run ended.

use std::path::Path;

use super::resolutions::Resolutions;
use crate::events::{Event, Note};
use crate::git::{self, Fetcher, FirstFound, Scratch, ScratchMode, SubmoduleFetches, UserRepo};
use crate::model::redact::CommandLine;
use crate::model::{Conclude, Findings};
use crate::store::{Attempt, Run, State};
use crate::{Error, ErrorKind, Observer, Result};

/// What every engine call is told about its caller.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    /// The folder in which to look for the repository. With `None`, git looks as it would from here.
    pub folder: Option<&'a Path>,
    pub first_found: &'a FirstFound,
    pub command_line: &'a CommandLine,
    pub observer: &'a dyn Observer,
}

/// The user's repository, which is only read, and the places where this run may write.
pub(super) struct Workspace<'a> {
    pub user: UserRepo,
    pub state: State,
    pub scratch: Scratch,
    pub run: Run,
    pub git_version: String,
    pub submodule_fetches: SubmoduleFetches,
    pub resolutions: Resolutions,
    pub observer: &'a dyn Observer,
}

impl<'a> Invocation<'a> {
    /// Does `work` in a new workspace, as an attempt that `landgate status` will list.
    pub(super) fn attempt<T: Conclude>(
        &self,
        offline: bool,
        work: impl Fn(&Workspace<'a>) -> Result<T>,
    ) -> Result<T> {
        self.rebuilding_if_damaged(|mode| {
            let workspace = Workspace::open(self, None, offline, mode)?;
            let result = work(&workspace);
            workspace.record_outcome(&result);
            result
        })
    }

    /// Does `work`, and does it once more in a new scratch repository if the old one was at fault.
    pub(super) fn rebuilding_if_damaged<T: Conclude>(
        &self,
        work: impl Fn(ScratchMode) -> Result<T>,
    ) -> Result<T> {
        let result = work(ScratchMode::Reuse);
        match result.conclusion().error() {
            Some(damage) if damage.kind == ErrorKind::Scratch => {
                self.observer.note(Note::RebuildingScratch(damage));
                work(ScratchMode::Rebuild)
            }
            _ => result,
        }
    }
}

impl<'a> Workspace<'a> {
    /// Begins a run, and cleans up after those that were killed. It uses the repository's own state
    /// folder unless `state` names another.
    pub fn open(
        invocation: &Invocation<'a>,
        state: Option<State>,
        offline: bool,
        mode: ScratchMode,
    ) -> Result<Self> {
        let Invocation { folder, first_found, command_line, observer } = *invocation;
        let git_version = git::require_supported_git()?;
        let user = first_found.discover(folder)?;
        let state = state.map_or_else(|| State::locate(&user.common_dir), Ok)?;
        if user.contains(&state.root) {
            let folder = state.root.display();
            return Err(Error::state(
                format!(
                    "the state folder {folder} is inside the repository, where checks would see your files"
                ),
                "set LANDGATE_STATE_DIR to a folder outside it",
            ));
        }
        let run = state.begin_run(command_line)?;
        state.sweep_slots()?;
        if let Err(error) = state.prune(&run) {
            observer.note(Note::NotPruned(&error));
        }
        let mut scratch = Scratch::open(&state.scratch(), &user, mode)?;
        if offline {
            scratch.go_offline();
        }
        let submodule_fetches = SubmoduleFetches::default();
        let resolutions = Resolutions::new(state.clone());
        let workspace = Self {
            user,
            state,
            scratch,
            run,
            git_version,
            submodule_fetches,
            resolutions,
            observer,
        };
        workspace.fetcher().sweep(|parked| workspace.state.is_live(parked))?;
        Ok(workspace)
    }

    pub fn fetcher(&self) -> Fetcher<'_> {
        Fetcher { scratch: &self.scratch, token: &self.run.token, observer: self.observer }
    }

    /// Tells the observer and the attempt's record what is known so far, and hands it back.
    pub fn publish(&self, findings: Findings) -> Findings {
        self.observer.on(Event::Found(&findings));
        self.record(|attempt| {
            attempt.base = Some(findings.conditions.base.tip.commit);
            attempt.set_changes(findings.changes.iter().map(|result| &result.change));
            attempt.tree = findings.tree;
        });
        findings
    }

    pub fn record_outcome(&self, result: &impl Conclude) {
        self.record(|attempt| attempt.set_outcome(&result.conclusion()));
    }

    /// The record alters no verdict, and a failure to write it must not hide that something landed.
    fn record(&self, add: impl FnOnce(&mut Attempt)) {
        if let Err(error) = self.run.record(add) {
            self.observer.note(Note::OutcomeNotRecorded(&error));
        }
    }
}
