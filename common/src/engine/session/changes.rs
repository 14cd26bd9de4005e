//! The changes that a run is about.

use std::collections::HashSet;

use rayon::prelude::*;

use super::Session;
use super::pulls::Pulls;
use crate::model::change::{Change, ChangeName, within_limit};
use crate::model::ids::{CommitId, ObjectId};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug)]
pub enum Selection {
    Named(Vec<ChangeName>),
    /// The local branches that are not in the base yet.
    Branches,
    /// The forge's open pull requests against the base; without a forge, as `Branches`.
    Default,
}

#[derive(Clone, Debug)]
pub struct Changes {
    pub list: Vec<Change>,
    /// Nobody named them, so one that conflicts is nobody's mistake.
    pub by_default: bool,
    /// All that are open against the base, drafts too, if the list is the forge's.
    pub pulls: Option<Pulls>,
}

impl Session<'_> {
    /// Pins each change to a commit that the scratch repository has.
    pub fn changes(&self, selection: &Selection) -> Result<Changes> {
        let remotes = self.remotes();

        let (list, pulls) = match selection {
            Selection::Named(names) => (remotes.named(names)?, None),
            Selection::Default if let Some(forge) = self.forge()? => {
                let (pulls, targets) = self.open_pulls(&*forge)?;
                (remotes.pulls(&targets)?, Some(pulls))
            }
            Selection::Default | Selection::Branches => (self.branches()?, None),
        };
        self.vet(&list)?;
        self.place.run.record(|attempt| attempt.enter(&list))?;
        Ok(Changes { list, by_default: !matches!(selection, Selection::Named(_)), pulls })
    }

    fn branches(&self) -> Result<Vec<Change>> {
        let user = &self.place.user;
        let branches = user.refs(&["refs/heads"])?;
        let as_commit = |id: &ObjectId| CommitId(id.0);
        let heads: Vec<CommitId> = branches.values().map(as_commit).collect();
        let outside = self.scratch().commits_outside(self.base.tip.commit, &heads)?;

        let tags = user.refs(&["refs/tags"])?;
        let (mut changes, mut ids) = (Vec::new(), HashSet::new());
        for (full_name, head) in
            branches.into_keys().zip(heads).filter(|(_, head)| outside.contains(head))
        {
            // An id must mean the same change when it is typed back.
            let short = full_name.trim_start_matches("refs/heads/");
            let is_shadowed = tags.contains_key(&format!("refs/tags/{short}"))
                || user.tracking_name(short)?.is_some();
            let mut names = [short, &full_name].into_iter().skip(usize::from(is_shadowed));
            let name = names.find_map(ChangeName::if_read_as_revision).unwrap_or_else(|| {
                let note =
                    format!("the branch `{short}` cannot be typed, so it goes by its commit");
                self.place.observer.note(note);
                ChangeName::Revision(head.to_string())
            });
            changes.extend(ids.insert(name.id()).then(|| name.at(head)));
        }
        within_limit(changes.len())?;
        Ok(changes)
    }

    pub(super) fn vet(&self, changes: &[Change]) -> Result<()> {
        changes.par_iter().try_for_each(|change| self.require_history(change))?;
        self.note_uncommitted_edits(changes)
    }

    fn require_history(&self, change: &Change) -> Result<()> {
        if !self.scratch().is_cut_between(self.base.tip.commit, change.head)? {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Repository,
            format!(
                "this shallow clone's history ends before {} and the base meet",
                change.label()
            ),
            "run without --offline, or deepen the clone with `git fetch --unshallow`",
        ))
    }

    fn note_uncommitted_edits(&self, changes: &[Change]) -> Result<()> {
        let user = &self.place.user;
        if changes.iter().all(|change| change.pull.is_some()) {
            return Ok(());
        }
        for (folder, head) in user.checkouts()? {
            if let Some(change) =
                changes.iter().find(|change| change.head == head && change.pull.is_none())
                && user.has_uncommitted_edits(&folder, self.scratch())?
            {
                let note = format!(
                    "`{}` has uncommitted edits; only its commit {} is measured",
                    change.id,
                    head.short()
                );
                self.place.observer.note(note);
            }
        }
        Ok(())
    }
}
