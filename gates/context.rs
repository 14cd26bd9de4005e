//! What every command starts from.

use std::path::Path;

use landgate_common::engine::{Changes, Selection, Session, Workplace};
use landgate_common::git::Upkeep;
use landgate_common::{Error, ErrorKind, Observer, Result};

use crate::args::{ChangeArgs, SourceArgs};
use crate::report::Report;

pub struct Context<'a> {
    /// As given to `-C`.
    pub folder: Option<&'a Path>,
    pub upkeep: Upkeep,
    pub observer: &'a dyn Observer,
}

impl<'a> Context<'a> {
    /// As with git, paths on the command line start from `folder`.
    pub fn enter(folder: Option<&'a Path>, observer: &'a dyn Observer) -> Result<Self> {
        if let Some(folder) = folder {
            std::env::set_current_dir(folder).map_err(|cause| {
                Error::new(
                    ErrorKind::Repository,
                    format!("cannot enter {}: {cause}", folder.display()),
                    "give -C a folder in a clone",
                )
            })?;
        }
        Ok(Self { folder, upkeep: Upkeep::Reuse, observer })
    }

    pub fn workplace(&self, offline: bool) -> Result<Workplace<'a>> {
        Workplace::open(self.folder.map(|_| Path::new(".")), offline, self.upkeep, self.observer)
    }
}

/// Pins the base and the changes, and enters them in the report. There is at least one change.
pub fn open<'a>(
    place: &'a Workplace<'a>,
    source: &SourceArgs,
    changes: &ChangeArgs,
    report: &mut Report,
) -> Result<(Session<'a>, Changes)> {
    open_selected(place, source, &changes.selection()?, report)
}

pub fn open_selected<'a>(
    place: &'a Workplace<'a>,
    source: &SourceArgs,
    selection: &Selection,
    report: &mut Report,
) -> Result<(Session<'a>, Changes)> {
    let session = Session::open(place, &source.request(), selection)?;
    report.begin(&session);
    let changes = pin(&session, selection, report)?;
    Ok((session, changes))
}

/// The same, where the base is pinned already.
pub fn pin(session: &Session<'_>, selection: &Selection, report: &mut Report) -> Result<Changes> {
    let changes = session.changes(selection)?;
    if changes.list.is_empty() {
        let cause = if changes.pulls.is_some() {
            "no pull request is open against the base, drafts aside"
        } else if changes.by_default {
            "every local branch is in the base already"
        } else {
            "the list of changes is empty"
        };
        return Err(Error::new(
            ErrorKind::Change,
            format!("there is no change to measure: {cause}"),
            "name a pull request (12), a branch or a commit",
        ));
    }
    report.enter(&changes.list);
    changes.pulls.iter().for_each(|pulls| report.entitle(pulls));
    Ok(changes)
}
