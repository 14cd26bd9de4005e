//! From the names of changes to commits that the scratch repository has.

use std::collections::{BTreeMap, HashSet};

use rayon::prelude::*;

use super::pulls::Pulls;
use super::remotes::{Remotes, Target};
use crate::git::PAUSES;
use crate::model::address;
use crate::model::change::{Change, ChangeName, within_limit};
use crate::model::ids::{CommitId, ObjectId};
use crate::process::cancel;
use crate::{Error, ErrorKind, Result};

/// Never `refs/pull/{n}/merge`: forges update it when they please.
const PULL_REFS: [&str; 2] = ["refs/pull/{n}/head", "refs/merge-requests/{n}/head"];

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
    /// What the forge says of them, if the list is the forge's.
    pub pulls: Option<Pulls>,
}

pub(super) struct Resolver<'a> {
    remotes: &'a Remotes<'a>,
}

impl<'a> Resolver<'a> {
    pub fn new(remotes: &'a Remotes<'a>) -> Self {
        Self { remotes }
    }

    /// The remote commits that `named` is likely to want.
    pub fn foresee(&self, selection: &Selection) -> Result<Vec<Target>> {
        let Selection::Named(names) = selection else { return Ok(Vec::new()) };
        names.iter().filter_map(|name| self.on_remote(name).transpose()).collect()
    }

    pub fn vet(&self, changes: &[Change], base: CommitId) -> Result<()> {
        changes.par_iter().try_for_each(|change| self.require_history(base, change))?;
        self.note_uncommitted_edits(changes)
    }

    pub fn pulls(&self, targets: &BTreeMap<u64, Target>) -> Result<Vec<Change>> {
        self.remotes.fetch(targets.values(), false)?;
        let name = |number| ChangeName::Pull { number, pin: None, repository: None };
        targets.iter().map(|(&number, target)| self.pin(&name(number), target)).collect()
    }

    pub fn pull_target(&self, number: u64) -> Result<Option<Target>> {
        let remote = self.remotes.main()?;
        let refs = &self.remotes.contact(remote)?.refs;
        let id = self.pull_refs(number).iter().find_map(|name| refs.get(name));
        Ok(id.map(|id| Target { id, remote: Some(remote.to_owned()), suffix: String::new() }))
    }

    fn pull_refs(&self, number: u64) -> Vec<String> {
        let own = self.remotes.contacts.pull_ref.as_ref();
        let patterns = own.map_or(PULL_REFS.to_vec(), |pattern| vec![pattern.as_str()]);
        patterns.iter().map(|pattern| pattern.replace("{n}", &number.to_string())).collect()
    }

    pub fn named(&self, names: &[ChangeName]) -> Result<Vec<Change>> {
        let targets = self.locate_all(names)?;
        self.await_pins(names, targets).and_then(|targets| {
            self.remotes.fetch(&targets, false)?;
            let mut seen = HashSet::new();
            let distinct = names.iter().zip(targets).filter(|(name, _)| seen.insert(name.id()));
            distinct
                .map(|(name, target)| Ok(Change { is_named: true, ..self.pin(name, &target)? }))
                .collect()
        })
    }

    fn locate_all(&self, names: &[ChangeName]) -> Result<Vec<Option<Target>>> {
        let user = self.remotes.user;
        let mut targets = Vec::new();
        let mut local = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let target = self.on_remote(name)?;
            match (name, &target) {
                (ChangeName::Pull { number, pin: None, .. }, None) => {
                    return Err(self.no_such_pull(*number)?);
                }
                (ChangeName::Pull { .. }, _) => {}
                (ChangeName::Revision(typed), Some(_)) => self.remotes.warn_of_namesake(typed)?,
                (ChangeName::Revision(typed), None) => match user.tracking_name(typed)? {
                    Some(name) => {
                        return Err(missing(format!(
                            "{} branch `{}`",
                            self.remotes.lacks(&name.remote),
                            name.branch
                        )));
                    }
                    None => local.push((index, typed.as_str())),
                },
            }
            targets.push(target);
        }
        let revisions: Vec<&str> = local.iter().map(|(_, revision)| *revision).collect();
        for ((index, revision), commit) in local.into_iter().zip(user.resolve(&revisions)?) {
            let commit =
                commit.ok_or_else(|| missing(format!("`{revision}` names no commit here")))?;
            targets[index] =
                Some(Target { id: commit.into(), remote: None, suffix: String::new() });
        }
        Ok(targets)
    }

    /// A forge moves a pull request's ref a moment after the push, so a pinned head is worth a wait.
    fn await_pins(
        &self,
        names: &[ChangeName],
        mut targets: Vec<Option<Target>>,
    ) -> Result<Vec<Target>> {
        let mut pauses = PAUSES.iter().filter(|_| !self.remotes.contacts.offline);
        let mut tries = 1;
        while let Some(trouble) =
            names.iter().zip(&targets).find_map(|(name, target)| off_its_pin(name, target.as_ref()))
        {
            let Some(&pause) = pauses.next() else {
                return Err(Error::new(
                    ErrorKind::Change,
                    if tries > 1 {
                        format!("{trouble}; gave up after {tries} tries")
                    } else {
                        trouble
                    },
                    "look at what was pushed, and pin the head that you mean",
                ));
            };
            self.remotes.fetcher.observer.note(format!("{trouble}; looking again in {pause:?}"));
            cancel::sleep(pause)?;
            self.remotes.contacts.forget();
            targets = self.locate_all(names)?;
            tries += 1;
        }
        Ok(targets.into_iter().flatten().collect())
    }

    fn on_remote(&self, name: &ChangeName) -> Result<Option<Target>> {
        match name {
            ChangeName::Pull { number, repository, .. } => {
                let remote = self.remotes.main()?;
                repository
                    .iter()
                    .try_for_each(|repository| self.require_same_repository(remote, repository))?;
                self.pull_target(*number)
            }
            ChangeName::Revision(typed) => match self.remotes.user.tracking_name(typed)? {
                Some(name) => Ok(self.remotes.tracked(&name)?.map(|tracked| tracked.target)),
                None => Ok(None),
            },
        }
    }

    /// Another repository's pull request 12 is not ours. Hosts go by many names, so only the path counts.
    fn require_same_repository(&self, remote: &str, repository: &str) -> Result<()> {
        let url = self.remotes.user.configured_url(remote).as_deref().and_then(address::parse);
        let Some(ours) = url.as_ref().map(|url| address::repository_path(url).to_lowercase())
        else {
            return Ok(());
        };
        if repository.to_lowercase().ends_with(&format!("/{ours}")) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Change,
            format!("that pull request belongs to {repository}, but remote `{remote}` is {ours}"),
            "choose its remote with --remote NAME, or name it by its number",
        ))
    }

    fn pin(&self, name: &ChangeName, target: &Target) -> Result<Change> {
        let head = self.remotes.fetcher.scratch.peel(target.id, &target.suffix)?;
        let head = head.ok_or_else(|| missing(format!("`{}` names no commit", name.id())))?;
        let pull = match name {
            ChangeName::Pull { number, .. } => Some(*number),
            ChangeName::Revision(_) => None,
        };
        Ok(Change { id: name.id(), head, pull, is_named: false })
    }

    pub fn branches(&self, base: CommitId) -> Result<Vec<Change>> {
        let user = self.remotes.user;
        let branches = user.refs(&["refs/heads"])?;
        let as_commit = |id: &ObjectId| CommitId(id.0);
        let heads: Vec<CommitId> = branches.values().map(as_commit).collect();
        let outside = self.remotes.fetcher.scratch.commits_outside(base, &heads)?;

        let tags = user.refs(&["refs/tags"])?;
        let mut changes = Vec::new();
        for (full_name, head) in
            branches.into_keys().zip(heads).filter(|(_, head)| outside.contains(head))
        {
            // An id must mean the same change when it is typed back.
            let short = full_name.trim_start_matches("refs/heads/");
            let reads_as_branch = ChangeName::parse(short)
                == Ok(ChangeName::Revision(short.into()))
                && !tags.contains_key(&format!("refs/tags/{short}"))
                && user.tracking_name(short)?.is_none();
            changes.push(Change {
                is_named: false,
                id: if reads_as_branch { short.to_owned() } else { full_name },
                head,
                pull: None,
            });
        }
        within_limit(changes.len())?;
        Ok(changes)
    }

    fn require_history(&self, base: CommitId, change: &Change) -> Result<()> {
        if !self.remotes.fetcher.scratch.is_cut_between(base, change.head)? {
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
        let user = self.remotes.user;
        if changes.iter().all(|change| change.pull.is_some()) {
            return Ok(());
        }
        for (folder, head) in user.checkouts()? {
            if let Some(change) =
                changes.iter().find(|change| change.head == head && change.pull.is_none())
                && user.has_uncommitted_edits(&folder, self.remotes.fetcher.scratch)?
            {
                let note = format!(
                    "`{}` has uncommitted edits; only its commit {} is measured",
                    change.id,
                    head.short()
                );
                self.remotes.fetcher.observer.note(note);
            }
        }
        Ok(())
    }

    fn no_such_pull(&self, number: u64) -> Result<Error> {
        let lacks = self.remotes.lacks(self.remotes.main()?);
        let tried = self.pull_refs(number).join(" or ");
        let remedy = if self.remotes.contacts.offline {
            "run without --offline"
        } else {
            "check the number, and --remote"
        };
        Ok(Error::new(
            ErrorKind::Change,
            format!("{lacks} pull request #{number} (no {tried})"),
            remedy,
        ))
    }
}

/// What is wrong, if a pinned pull request is not at its pin.
fn off_its_pin(name: &ChangeName, target: Option<&Target>) -> Option<String> {
    let ChangeName::Pull { number, pin: Some(pin), .. } = name else { return None };
    match target {
        Some(target) if target.id.to_string().starts_with(pin) => None,
        Some(target) => Some(format!("#{number} is at {}, not at {pin:.7}", target.id.short())),
        None => Some(format!("#{number} has no ref on the remote")),
    }
}

fn missing(message: String) -> Error {
    Error::new(
        ErrorKind::Change,
        message,
        "name a pull request (12), a branch or a commit; `git branch --all` lists branches",
    )
}
